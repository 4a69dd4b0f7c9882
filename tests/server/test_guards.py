import re
import socket
from contextlib import contextmanager

import pytest

from keelsight.core.errors import UsageError
from keelsight.server.access import Access
from tests.server.serving import TOKEN, eventually, png, serving


@pytest.fixture(scope="module")
def client(detector):
    with serving(detector, picture_bytes=50_000) as client:
        yield client


@contextmanager
def unfinished_upload(client, length=1000):
    with socket.create_connection(("127.0.0.1", client.base_url.port), timeout=20) as line:
        line.sendall(
            b"POST /v1/detect HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n"
            b"Content-Type: multipart/form-data; boundary=b\r\n\r\n" % length
        )
        yield line


def test_only_this_computers_own_names_are_answered(client):
    def status(host):
        return client.get("/healthz", headers={"Host": host}).status_code

    assert {status(host) for host in ("localhost:8000", "127.0.0.1", "[::1]:80")} == {200}
    wrong = ("evil.test", "localhost.evil.test", "127.0.0.1@evil.test", "192.0.2.1", "")
    assert {status(host) for host in wrong} == {400}


def test_only_its_own_page_may_call_from_a_browser(client):
    def post(origin):
        return client.post("/v1/detect", files={"image": png()}, headers={"Origin": origin})

    own = post(f"http://127.0.0.1:{client.base_url.port}")
    assert own.status_code == 200
    assert "access-control-allow-origin" not in own.headers
    assert {post(o).status_code for o in ("http://evil.test", "null", "http://127.0.0.1")} == {403}


@pytest.mark.parametrize(
    "settings",
    [{"host": "0.0.0.0"}, {"host": ""}, {"host": "::"}, {"names": ("a.test",)}, {"token": "short"}],
)
def test_serving_others_needs_a_good_token(settings):
    with pytest.raises(UsageError, match="token"):
        Access(**settings)


def test_every_route_but_health_needs_the_token(detector):
    with serving(detector, access=Access("0.0.0.0", TOKEN, ("Bridge.test",))) as client:
        paths = client.get("/openapi.json").json()["paths"]
        del paths["/healthz"]
        assert len(paths) >= 9
        for path, methods in paths.items():
            for method in methods:
                assert methods[method]["security"]
                for sent in (
                    {},
                    {"Authorization": "Bearer wrong"},
                    {"Authorization": b"Bearer \xe5"},
                ):
                    assert (
                        client.request(method, path.format(number=1), headers=sent).status_code
                        == 401
                    )
        assert {client.get(path).status_code for path in ("/", "/healthz", "/page/main.js")} == {
            200
        }
        assert client.get("/page/%2e%2e/app.py").status_code == 404
        client.headers["Authorization"] = f"Bearer {TOKEN}"
        for host, status in {"bridge.test": 200, "192.0.2.1:8000": 200, "evil.test": 400}.items():
            assert client.get("/v1/model", headers={"Host": host}).status_code == status


def test_a_large_upload_is_refused_before_it_is_sent(client):
    with unfinished_upload(client, length=10**10) as line:
        assert line.recv(100).startswith(b"HTTP/1.1 413")


def test_a_large_upload_of_no_stated_length_is_refused(client):
    head = b'--b\r\nContent-Disposition: form-data; name="image"; filename="a.png"\r\n\r\n'
    answer = client.post(
        "/v1/detect",
        content=iter([head, *[bytes(10_000)] * 10]),
        headers={"Content-Type": "multipart/form-data; boundary=b"},
    )
    assert answer.status_code == 413
    assert "50,000 bytes" in answer.json()["detail"]


def test_a_full_queue_answers_503_and_recovers(detector):
    with serving(detector, pictures_at_once=1) as client:
        with unfinished_upload(client):
            client.get("/healthz")  # by its answer, the upload has taken the one place
            busy = client.post("/v1/detect", files={"image": png()})
            assert (busy.status_code, busy.headers["Retry-After"]) == (503, "1")
            assert client.get("/v1/cameras").status_code == 200
        eventually(lambda: client.post("/v1/detect", files={"image": png()}).status_code == 200)


def test_a_stalled_upload_loses_its_place(detector):
    with serving(detector, patience_s=0.3) as client, unfinished_upload(client) as line:
        assert line.recv(100).startswith(b"HTTP/1.1 408")


def test_the_page_and_the_api_description_need_no_internet(client):
    page = client.get("/docs", follow_redirects=True)
    assert "default-src 'self'" in page.headers["Content-Security-Policy"]
    assert not re.search(r"https?://", page.text)
    detect = client.get("/openapi.json").json()["paths"]["/v1/detect"]["post"]
    assert "multipart/form-data" in detect["requestBody"]["content"]
    assert {"200", "413", "422", "503"} <= detect["responses"].keys()
