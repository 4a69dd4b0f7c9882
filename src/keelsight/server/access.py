"""Who may call: the Host, Origin and token checks, and the headers that bind a browser."""

import hmac
import ipaddress
import re
import socket
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from keelsight.core.errors import UsageError

SHORTEST_TOKEN = 16

_MAKE_TOKEN = "python -c 'import secrets; print(secrets.token_urlsafe())' makes one"
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::[0-9]{1,5})?")
_BROWSER_RULES = [
    (
        b"content-security-policy",
        b"default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]


@dataclass(frozen=True)
class Access:
    """``host`` is the address to listen on; ``names`` are further names that requests may use."""

    host: str = "127.0.0.1"
    token: str | None = None
    names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.token is None and self._is_shared:
            raise UsageError(
                "serving other computers needs a token: "
                f"set KEELSIGHT_TOKEN or give --token; {_MAKE_TOKEN}"
            )
        if self.token is not None and not re.fullmatch(f"[!-~]{{{SHORTEST_TOKEN},}}", self.token):
            raise UsageError(
                f"a token is {SHORTEST_TOKEN} or more ASCII characters, no spaces; {_MAKE_TOKEN}"
            )
        if not all(map(_name_in, self.names)):
            raise UsageError("--allow-host takes a name alone, such as bridge.example.org")

    @property
    def _is_shared(self) -> bool:
        return bool(self.names) or not _is_loopback(self.host)

    def refusal(self, headers: Headers, path: str) -> Response | None:
        host = headers.get("host", "").lower()
        if not self._answers_to(_name_in(host)):
            return refuse(400, "the Host header is not a name of this server; see --allow-host")
        if headers.get("origin") not in (None, f"http://{host}", f"https://{host}"):
            return refuse(403, "pages from other sites may not call this server")
        if self.token is not None and not _is_public(path):
            scheme, _, given = headers.get("authorization", "").partition(" ")
            right = hmac.compare_digest(given.strip().encode(), self.token.encode())
            if scheme.lower() != "bearer" or not right:
                detail = "send the server's token as 'Authorization: Bearer TOKEN'"
                return refuse(401, detail, {"WWW-Authenticate": "Bearer"})
        return None

    def _answers_to(self, name: str) -> bool:
        if _is_loopback(name):
            return True
        if not (name and self._is_shared):
            return False
        # A stranger's page can rebind its own name to this computer, but never a bare address.
        own = socket.gethostname()
        known = map(_name_in, (self.host, own, f"{own}.local", *self.names))
        return _address(name) is not None or name in known


class AccessGuard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)

        async def send_with_rules(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_BROWSER_RULES]
            await send(message)

        refusal = self._access.refusal(Headers(scope=scope), scope["path"])
        await (refusal or self._app)(scope, receive, send_with_rules)


def refuse(status: int, detail: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"detail": detail}, status, headers)


def _is_public(path: str) -> bool:
    """The page has to load before it can ask for the token. These paths show nothing seen."""
    return path in ("/", "/docs", "/healthz", "/openapi.json") or path.startswith("/page/")


def _name_in(host: str) -> str:
    parts = _HOST.fullmatch(host.lower())
    return parts[1] or parts[2] if parts else ""


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _is_loopback(name: str) -> bool:
    address = _address(name)
    return address.is_loopback if address else name == "localhost"
