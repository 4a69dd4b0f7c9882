"""A real server on loopback, and what its tests share."""

import io
import json
import threading
import time
from contextlib import contextmanager

import httpx
from PIL import Image

from keelsight.server.access import Access
from keelsight.server.app import create_app
from keelsight.server.limits import Limits
from keelsight.server.running import Server
from keelsight.server.scenes import SceneFile
from tests.helpers import blob_picture

TOKEN = "a-token-for-the-tests"
SCENE = """\
picture: [128, 96]
zones:
  lane: [[64, 10], [120, 10], [120, 90], [64, 90]]
rules:
  - {class: red, enters: lane}
"""


@contextmanager
def serving(detector, cameras=(), access=None, **limits):
    """Yield a client. It listens on 127.0.0.1 whatever ``access`` says."""
    classes = detector.info.classes
    views = [(url, text and SceneFile(text.encode(), classes)) for url, text in cameras]
    server = Server(create_app(detector, views, access or Access(), Limits(**limits)))
    thread = threading.Thread(target=server.run_until_stopped, daemon=True)
    thread.start()
    try:
        with httpx.Client(base_url=server.url, timeout=30, trust_env=False) as client:
            client.server = server
            yield client
    finally:
        server.should_exit = True
        thread.join(20)
        assert not thread.is_alive()


def png(pixels=None):
    file = io.BytesIO()
    Image.fromarray(blob_picture() if pixels is None else pixels).save(file, "PNG")
    return file.getvalue()


def messages(response):
    """Each server-sent event, with its id as ``sse_id``."""
    for line in response.iter_lines():
        if line.startswith("id: "):
            id_ = line[4:]
        elif line.startswith("data: "):
            yield json.loads(line[6:]) | {"sse_id": id_}


def eventually(ask, seconds=20):
    deadline = time.monotonic() + seconds
    while not (answer := ask()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.05)
    return answer


class Deck:
    """A camera's pictures: a red square, left of the lane or in it, that a test moves."""

    def __init__(self, inside=False):
        self.inside, self.dark, self.unplugged = inside, False, False
        self._left = 80 if inside else 20

    def __call__(self, index):
        if self.unplugged:
            raise ConnectionError
        self._left += max(min((80 if self.inside else 20) - self._left, 3), -3)
        top = 30 + index % 2 * 2
        return blob_picture([] if self.dark else [("red", (self._left, top, self._left + 24, 56))])
