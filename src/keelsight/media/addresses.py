"""How live sources are named: stream URLs and camera numbers."""

import os
import re
from urllib.parse import quote

SCHEMES = ("rtsp", "rtsps", "http", "https", "rtmp", "rtmps", "udp", "tcp")

# A URL that has been through Path has lost a slash; it still holds its password.
_URL = re.compile(r"\s*([a-z][a-z0-9+]+):[/\\]+", re.IGNORECASE)
_DEVICE = re.compile(r"[0-9]{1,2}|/dev/video[0-9]+")
_SECRET_FIELD = re.compile(
    r"((?:pass|pwd|pw|psw|pas|token|key|secret|auth|sig|credential)[\w-]*=).*?"
    r"(?=[&_;](?:channel|stream|subtype|user|usr)\w*=|$)",
    re.IGNORECASE | re.DOTALL,
)


def is_live(source: object) -> bool:
    """Whether it is a URL, or a camera's number that is not also the name of a file or folder."""
    if not isinstance(source, str):
        return False
    if _DEVICE.fullmatch(source):
        return not (source.isdigit() and os.path.exists(source))  # noqa: PTH110
    return bool(_URL.match(source))


def scheme(address: str) -> str | None:
    """None for a local camera."""
    url = _URL.match(address)
    return url[1].lower() if url else None


def public_name(address: str) -> str:
    """The address without its secrets, which is the only form that is ever shown or stored."""
    url = _URL.match(address)
    if url is None:
        return f"camera {address}" if address.isdigit() else address
    rest = address[url.end() :].strip()
    # People paste passwords unescaped, so everything up to the last @ may be one.
    login, at, place = rest.rpartition("@")
    if _SECRET_FIELD.search(login) and re.search(r"[/?]", login):
        # Either the @ or the field is part of a password, and there is no telling which.
        return f"{scheme(address)}://***"
    place = _SECRET_FIELD.sub(r"\1***", place)
    return f"{scheme(address)}://{'***@' if at else ''}{place}"


def hide_login(name: str) -> str:
    """For a name that is no file's, and may be a mistyped URL."""
    return public_name(name) if _URL.match(name) else re.sub(r"[^/\\:]+:[^\\]*@", "***@", name)


def ffmpeg_url(address: str) -> str:
    """The URL with its password escaped, or FFmpeg would end the host at a ``/`` or ``#``."""
    rest = _URL.sub("", address, count=1).strip()
    login = re.match(r"([^:/?#\[]+):(?![0-9]+[/?])(.*)@", rest)
    if login and not re.search(r"@.*/.*=", login[2]):  # or else the last @ is in the query
        password = re.sub(r"%(?![0-9a-fA-F]{2})", "%25", login[2])
        rest = f"{quote(login[1], '%')}:{quote(password, '%')}@{rest[login.end() :]}"
    return f"{scheme(address)}://{rest}"
