"""Cameras, their scenes and their events."""

from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Header, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, StreamingResponse

from keelsight.server.cameras import Camera
from keelsight.server.detect_routes import PictureSide
from keelsight.server.journal import Journal
from keelsight.server.scenes import SceneFile
from keelsight.server.schemas import CameraView, SceneOutline, problems

_YAML = {"content": {"application/yaml": {"schema": {"type": "string"}}}}
_YAML_BODY = {"requestBody": {"required": True, **_YAML}}

After = Annotated[
    int | None, Query(description="Begin with what is kept after this id; 0 is all of it.")
]


class EventStream(StreamingResponse):
    media_type = "text/event-stream"


def watch_routes(cameras: Sequence[Camera], events: Journal, classes: Sequence[str]) -> APIRouter:
    router = APIRouter(tags=["Watch"], responses=problems(404, 422))

    def camera_at(number: int) -> Camera:
        if not 1 <= number <= len(cameras):
            raise HTTPException(404, f"no camera {number}; this server has {len(cameras)}")
        return cameras[number - 1]

    async def scene_in(request: Request) -> SceneFile:
        return await run_in_threadpool(SceneFile, await request.body(), classes)

    def listen(journal: Journal, after: int | None) -> Response:
        return EventStream(journal.stream(after), headers={"X-Accel-Buffering": "no"})

    @router.get("/events", response_class=EventStream, summary="Follow events")
    async def follow_events(
        after: After = None, last_event_id: Annotated[int | None, Header()] = None
    ) -> Response:
        """Rules' events and cameras' changes of state. It opens with those that still stand."""
        return listen(events, after if last_event_id is None else last_event_id)

    @router.get("/cameras", response_model=list[CameraView], summary="List the cameras")
    async def list_cameras() -> Response:
        """Each one's state, newest result and open events."""
        return JSONResponse([camera.view() for camera in cameras])

    @router.get("/cameras/{number}", response_model=CameraView, summary="Look at a camera")
    def view_camera(number: int, picture: PictureSide = 0) -> Response:
        """Cameras count from 1, in the order of `--camera`."""
        return JSONResponse(camera_at(number).view(picture))

    @router.get(
        "/cameras/{number}/results",
        response_class=EventStream,
        summary="Follow a camera's results",
    )
    async def follow_results(number: int) -> Response:
        """An event for each frame, holding the line that `keelsight detect --json` prints."""
        return listen(camera_at(number).results, None)

    @router.get(
        "/cameras/{number}/scene",
        response_class=Response,
        responses={200: _YAML},
        summary="Get a camera's scene file",
    )
    async def get_scene(number: int) -> Response:
        """The text that is in force, as it was given."""
        scene = camera_at(number).scene
        if scene is None:
            raise HTTPException(404, f"camera {number} has no scene")
        return Response(scene.content, media_type="application/yaml")

    @router.put(
        "/cameras/{number}/scene",
        response_model=SceneOutline,
        openapi_extra=_YAML_BODY,
        summary="Replace a camera's scene",
    )
    async def put_scene(number: int, request: Request) -> dict[str, Any]:
        """It lasts until the server stops. No file is written."""
        camera, scene = camera_at(number), await scene_in(request)
        camera.set_scene(scene)
        return scene.outline

    @router.post("/scenes/check", openapi_extra=_YAML_BODY, summary="Check a scene file")
    async def check_scene(request: Request) -> dict[str, Any]:
        """If it is sound for this model, the answer is its entries, with every value as text."""
        return await run_in_threadpool((await scene_in(request)).entries)

    return router
