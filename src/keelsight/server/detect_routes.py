"""Detection in uploads."""

import asyncio
import itertools
import json
from collections.abc import Generator, Iterator
from concurrent.futures import Executor
from contextlib import closing
from typing import Annotated, Any

from fastapi import APIRouter, Form, Query, Response, UploadFile
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from keelsight.core.errors import InputError, KeelsightError
from keelsight.core.parallel import ordered_map
from keelsight.jobs.detect import Result
from keelsight.media.frame import Frame
from keelsight.runtime.detector import Detector
from keelsight.server.limits import Limits
from keelsight.server.previews import LARGEST_SIDE, preview
from keelsight.server.schemas import FrameResult, problems
from keelsight.server.uploads import read_picture, read_upload

_CONF = "Lowest confidence to report. Default: the server's own."
Conf = Annotated[float | None, Query(ge=0, le=1, description=_CONF)]
ConfField = Annotated[float | None, Form(alias="conf", ge=0, le=1, description=_CONF)]
PictureSide = Annotated[
    int,
    Query(ge=0, le=LARGEST_SIDE, description="Add the frame as a base64 JPEG of this longer side."),
]


class JsonLinesResponse(StreamingResponse):
    """Answers only once the first line exists, so that a file of no use gets an error status."""

    media_type = "application/x-ndjson"

    def __init__(self, lines: Generator[str, None, None], status_code: int = 200) -> None:
        super().__init__(self._with_last_word(itertools.chain([next(lines)], lines)), status_code)
        self._lines = lines

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            await run_in_threadpool(self._lines.close)

    @staticmethod
    def _with_last_word(lines: Iterator[str]) -> Iterator[str]:
        try:
            yield from lines
        except KeelsightError as error:
            yield json.dumps({"error": str(error)}) + "\n"


def detect_routes(
    detector: Detector, limits: Limits, pool: Executor, workers_per_file: int
) -> APIRouter:
    router = APIRouter(tags=["Detect"], responses=problems(413, 422))

    def record(frame: Frame, conf: float | None) -> dict[str, Any]:
        return Result(frame, detector.with_settings(conf=conf)(frame)).record()

    @router.post("/detect", response_model=FrameResult, summary="Find objects in a picture")
    async def detect(image: UploadFile, conf: Conf = None, field: ConfField = None) -> Response:
        """The answer is the object that `keelsight detect --json` prints."""

        def work() -> str:
            frame = read_picture(image.file, image.filename or "image", limits)
            return json.dumps(record(frame, field if conf is None else conf))

        answer = await asyncio.get_running_loop().run_in_executor(pool, work)
        return Response(answer, media_type="application/json")

    @router.post(
        "/detect/frames",
        response_class=JsonLinesResponse,
        summary="Find objects in a video, a sonar recording or a picture",
    )
    def detect_frames(
        file: UploadFile, conf: Conf = None, field: ConfField = None, picture: PictureSide = 0
    ) -> Response:
        """A JSON line for each frame. If the file is damaged part way, the last line is `error`."""

        def line(frame: Frame | InputError) -> str:
            if isinstance(frame, InputError):
                raise frame
            shown = {"picture": preview(frame, picture)} if picture else {}
            return json.dumps(record(frame, field if conf is None else conf) | shown) + "\n"

        def lines() -> Generator[str, None, None]:
            with closing(read_upload(file.file, file.filename or "file", limits)) as frames:
                yield from ordered_map(line, _error_last(frames), workers_per_file)

        return JsonLinesResponse(lines())

    return router


def _error_last(frames: Iterator[Frame]) -> Iterator[Frame | InputError]:
    """Frames are read ahead: raised at once, an error would take the last good ones with it."""
    try:
        yield from frames
    except InputError as error:
        yield error
