"""How much is taken on. A request is counted, and may be refused, before its body is read."""

import asyncio
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from keelsight.scene.scene_file import MAX_BYTES as MAX_SCENE_BYTES
from keelsight.server.access import refuse

_SLOWEST_BYTES_PER_S = 5_000


@dataclass(frozen=True)
class Limits:
    """A *file* is a video or a sonar recording. ``patience_s`` is how long a client may stall."""

    picture_bytes: int = 32_000_000
    picture_pixels: int = 70_000_000
    pictures_at_once: int = 32
    file_bytes: int = 500_000_000
    frame_pixels: int = 36_000_000
    files_at_once: int = 2
    streams_at_once: int = 64
    others_at_once: int = 128
    patience_s: float = 20.0


class LimitGuard:
    """Each kind of request has its own queue, so that uploads cannot shut out the watch."""

    def __init__(self, app: ASGIApp, limits: Limits) -> None:
        self._app, self._limits = app, limits
        self._queues: defaultdict[str, set[object]] = defaultdict(set)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        queue, places, most_bytes = self._queue_for(scope["path"].rstrip("/"))
        if int(Headers(scope=scope).get("content-length", 0)) > most_bytes:
            return await refuse(413, _too_large(most_bytes))(scope, receive, send)
        inside, ticket = self._queues[queue], object()
        if len(inside) >= places:
            detail = f"busy: {places} {queue} are in hand; try again shortly"
            wait = "10" if queue == "files" else "1"
            return await refuse(503, detail, {"Retry-After": wait})(scope, receive, send)

        async def send_in_time(message: Message) -> None:
            async with asyncio.timeout(self._limits.patience_s):
                await send(message)
            if message["type"] == "http.response.body" and not message.get("more_body"):
                inside.discard(ticket)  # the client's next request may come before we have tidied

        inside.add(ticket)
        try:
            with suppress(TimeoutError):
                await self._app(scope, self._metered(receive, most_bytes), send_in_time)
        finally:
            inside.discard(ticket)

    def _queue_for(self, path: str) -> tuple[str, int, int]:
        limits = self._limits
        if path == "/v1/detect":
            return "pictures", limits.pictures_at_once, limits.picture_bytes
        if path == "/v1/detect/frames":
            return "files", limits.files_at_once, limits.file_bytes
        if path.endswith(("/events", "/results")):
            return "streams", limits.streams_at_once, 0
        return "requests", limits.others_at_once, MAX_SCENE_BYTES

    def _metered(self, receive: Receive, most_bytes: int) -> Receive:
        """A chunked body states no length, and a trickled one would keep its place for ever."""
        patience, began = self._limits.patience_s, time.monotonic()
        count, more = 0, True

        async def metered() -> Message:
            nonlocal count, more
            behind = max(time.monotonic() - began - count / _SLOWEST_BYTES_PER_S, 0)
            try:
                async with asyncio.timeout(patience - behind if more else None):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(408, "the upload stalled", {"Connection": "close"}) from None
            count, more = count + len(message.get("body", b"")), message.get("more_body", False)
            if count > most_bytes:
                raise HTTPException(413, _too_large(most_bytes))
            return message

        return metered


def _too_large(most_bytes: int) -> str:
    return f"the request is over the limit of {most_bytes:,} bytes"
