"""Starting the server, and stopping it promptly."""

import asyncio
import gc
import logging
import os
import socket
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import uvicorn
from fastapi import FastAPI

from keelsight.core.errors import UsageError
from keelsight.core.text import printable
from keelsight.media.addresses import hide_login, is_live
from keelsight.runtime.detector import one_core_detector
from keelsight.runtime.model_file import read_model
from keelsight.server.access import Access
from keelsight.server.app import create_app
from keelsight.server.limits import Limits
from keelsight.server.scenes import SceneFile

log = logging.getLogger("keelsight")

NO_SCENE = "-"
_GRACE_S = 2.0


class Server(uvicorn.Server):
    """It listens from the moment that it is made; ``url`` holds the port that it got."""

    def __init__(self, app: FastAPI, host: str = "127.0.0.1", port: int = 0) -> None:
        config = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            ws="none",
        )
        super().__init__(config)
        self._end_streams = app.state.end_streams
        self._socket = _listen(host, port)
        shown = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        shown = f"[{shown}]" if ":" in shown else shown
        self.url = f"http://{shown}:{self._socket.getsockname()[1]}/"

    def run_until_stopped(self) -> None:
        with self._socket, suppress(KeyboardInterrupt):
            self.run([self._socket])

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._end_streams()
        asyncio.get_running_loop().call_later(_GRACE_S, self._hang_up)
        await super().shutdown(sockets)

    def _hang_up(self) -> None:
        """A request whose client is gone tidies up and ends; a cancelled one prints a traceback."""
        for connection in list(self.server_state.connections):
            connection.transport.abort()


def serve(
    model: str,
    cameras: Sequence[str],
    scenes: Sequence[str],
    *,
    size: int | None,
    conf: float | None,
    host: str,
    port: int,
    token: str | None,
    names: Sequence[str],
    upload_mb: int | None,
) -> None:
    access = Access(host, token, tuple(names))
    _check_cameras(cameras, scenes)
    file = read_model(model)
    detector = one_core_detector(file).with_settings(size=size, conf=conf)
    views = [
        (camera, None if scene == NO_SCENE else SceneFile.read(Path(scene), file.info.classes))
        for camera, scene in zip(cameras, scenes or [NO_SCENE] * len(cameras), strict=True)
    ]
    limits = Limits(file_bytes=upload_mb * 1_000_000) if upload_mb else Limits()
    server = Server(create_app(detector, views, access, limits), host, port)
    detector(np.zeros((720, 1280, 3), np.uint8))  # or the first caller would wait for the compiler
    gc.freeze()  # a full collection of what has been imported would hold up a frame
    print(server.url, flush=True)
    log.info("Open that address in a browser. Ctrl-C stops the server.")
    server.run_until_stopped()


def _check_cameras(cameras: Sequence[str], scenes: Sequence[str]) -> None:
    for camera in cameras:
        if not is_live(camera):
            raise UsageError(
                f"{printable(hide_login(camera))}: --camera takes a stream's URL or a camera's "
                "number; to look at a file, drop it on the page"
            )
    if any("://" in scene for scene in scenes):
        raise UsageError("--scene takes a file, not a URL")
    if scenes and len(scenes) != len(cameras):
        raise UsageError(
            f"give one --scene for each --camera, in the same order ({len(scenes)} and "
            f"{len(cameras)} were given); '--scene {NO_SCENE}' leaves a camera without one"
        )


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
        raise UsageError(
            f"cannot listen on {hide_login(host)} port {port}: {cause.lower()}; "
            "choose another --port or --host"
        ) from None
    # asyncio leaves this off for a socket that it is handed, which costs each answer 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
