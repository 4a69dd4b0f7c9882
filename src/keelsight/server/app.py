"""The web application: the routes, behind the guards."""

import mimetypes
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any, get_args

from fastapi import APIRouter, FastAPI, Request, Response, Security
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, RedirectResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from starlette.requests import ClientDisconnect

from keelsight.core.errors import KeelsightError
from keelsight.core.parallel import core_count
from keelsight.report.drawing import class_colour
from keelsight.runtime.detector import Detector
from keelsight.runtime.engines import ModelError
from keelsight.server import schemas
from keelsight.server.access import Access, AccessGuard, refuse
from keelsight.server.cameras import Camera
from keelsight.server.detect_routes import detect_routes
from keelsight.server.journal import Journal
from keelsight.server.limits import LimitGuard, Limits
from keelsight.server.scenes import SceneFile
from keelsight.server.uploads import TooLargeError
from keelsight.server.watch_routes import watch_routes

_PAGE = Path(__file__).with_name("page")
_EVENTS_KEPT = 1000

mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say otherwise


def create_app(
    detector: Detector,
    views: Sequence[tuple[str, SceneFile | None]] = (),
    access: Access | None = None,
    limits: Limits | None = None,
) -> FastAPI:
    """``views`` holds each camera's address and scene.

    Streams have no end of their own: call ``app.state.end_streams()`` before waiting for requests.
    """
    access, limits = access or Access(), limits or Limits()
    events = Journal(_EVENTS_KEPT)
    cameras = [
        Camera(number, address, detector, scene, events)
        for number, (address, scene) in enumerate(views, 1)
    ]
    pool = ThreadPoolExecutor(core_count(), thread_name_prefix="keelsight")

    def end_streams() -> None:
        events.close()
        for camera in cameras:
            camera.close()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        for camera in cameras:
            camera.start()
        yield
        end_streams()
        pool.shutdown(cancel_futures=True)
        for camera in cameras:
            camera.join(3)

    app = FastAPI(
        title="keelsight",
        version=version("keelsight"),
        description="It aids a human watch. It is not a certified safety system.",
        lifespan=lifespan,
        docs_url=None,  # FastAPI's own pages load their scripts from the internet
        redoc_url=None,
        form_limits={"max_files": 1, "max_fields": 8, "max_part_size": 1000},
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers=dict.fromkeys(
            (KeelsightError, RequestValidationError, ClientDisconnect), _explain
        ),
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.end_streams = end_streams
    app.add_middleware(LimitGuard, limits=limits)
    app.add_middleware(AccessGuard, access=access)

    # The guard checks the token, before any upload is read. This only tells OpenAPI of it.
    bearer = [Security(HTTPBearer(auto_error=False))] if access.token else []
    api = APIRouter(prefix="/v1", dependencies=bearer, responses=schemas.problems(401, 503))
    # Beside cameras, an uploaded video gets one core.
    api.include_router(detect_routes(detector, limits, pool, 1 if cameras else core_count()))
    api.include_router(watch_routes(cameras, events, detector.info.classes))

    @api.get("/model", response_model=schemas.Model, tags=["Server"], summary="Describe the model")
    async def model() -> dict[str, Any]:
        """Its classes with their thresholds, and the server's limits."""
        return _describe(detector) | {"limits": asdict(limits)}

    app.include_router(api)

    @app.get("/healthz", response_model=schemas.Health, tags=["Server"], summary="Check health")
    async def health() -> dict[str, Any]:
        """It needs no token. `cameras` counts the cameras in each state."""
        states = [camera.state for camera in cameras]
        counts = {state: states.count(state) for state in get_args(schemas.State)}
        return {"status": "ok", "cameras": counts}

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(_PAGE / "index.html")

    @app.get("/docs", include_in_schema=False)
    async def docs() -> Response:
        return RedirectResponse("./#api")

    app.mount("/page", StaticFiles(directory=_PAGE))
    return app


def _describe(detector: Detector) -> dict[str, Any]:
    info, path = detector.info, detector.path or Path(detector.info.network)
    thresholds = detector.thresholds.astype(float).round(4).tolist()
    return {
        "name": path.resolve().parent.name if path.stem == "model" else path.stem,
        "network": info.network,
        "size": info.size,
        "input_kind": info.input_kind,
        "classes": [
            {"name": name, "threshold": thresholds[i], "colour": f"#{bytes(class_colour(i)).hex()}"}
            for i, name in enumerate(info.classes)
        ],
    }


async def _explain(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        name = first["loc"][-1]
        if name in ("image", "file"):
            return refuse(422, f"{name}: send the file itself, as in curl -F {name}=@FILE")
        return refuse(422, f"{name}: {first['msg']}")
    statuses: dict[type, int] = {TooLargeError: 413, ModelError: 500}
    return refuse(statuses.get(type(error), 422), str(error))
