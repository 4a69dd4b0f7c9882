"""The answers' shapes, for OpenAPI. Results themselves are built where ``--json`` builds them."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

State = Literal["online", "degraded", "offline"]


class Problem(BaseModel):
    detail: str = Field(description="One line: the cause, or the cure.")


class Detection(BaseModel):
    """Tracks, scenes and sonar add fields such as `track`, `range_m` and `bearing_deg`."""

    model_config = ConfigDict(extra="allow")

    label: str = Field(alias="class")
    score: float
    box: tuple[float, float, float, float] = Field(
        description="x1, y1, x2, y2 in pixels of the picture as displayed."
    )


class FrameResult(BaseModel):
    """A line of `keelsight detect --json`."""

    model_config = ConfigDict(extra="allow")

    source: str
    frame: int
    time: float | None = Field(description="Seconds; null for a still picture.")
    width: int
    height: int
    detections: list[Detection] = Field([], description="Absent if a camera cannot see.")


class SceneOutline(BaseModel):
    picture: tuple[int, int]
    zones: dict[str, list[tuple[float, float]]]
    rules: list[str]


class CameraView(BaseModel):
    camera: int
    source: str = Field(description="The camera's address, without its secrets.")
    state: State
    reason: str | None
    since: str = Field(description="When it entered this state, in UTC.")
    age_s: float | None = Field(description="How long ago the result's frame arrived.")
    result: FrameResult | None = Field(description="Null while the camera is offline.")
    active: list[dict[str, Any]] = Field(description="The events that have not ended.")
    scene: SceneOutline | None
    picture: str | None = Field(None, description="The result's frame: a JPEG, in base64.")


class Health(BaseModel):
    status: Literal["ok"]
    cameras: dict[State, int]


class ModelClass(BaseModel):
    name: str
    threshold: float
    colour: str


class Model(BaseModel):
    name: str
    network: str
    size: int
    input_kind: str
    classes: list[ModelClass]
    limits: dict[str, float]


def problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    meanings = {
        401: "The token is missing or wrong.",
        404: "There is no such camera or scene.",
        413: "Too many bytes or pixels.",
        422: "The input cannot be used.",
        503: "The queue is full; see Retry-After.",
    }
    return {status: {"model": Problem, "description": meanings[status]} for status in statuses}
