import asyncio
import logging
import threading

from keelsight.jobs.watch import Watch
from keelsight.server.journal import Journal
from tests.cameras import RtspCamera, http_server, mjpeg
from tests.server.serving import SCENE, Deck, eventually, messages, serving


def view_when(client, state, number=1):
    def ask():
        view = client.get(f"/v1/cameras/{number}?picture=64").json()
        return view["state"] == state and view

    return eventually(ask)


def rule_events(response):
    return (message for message in messages(response) if message["type"] == "rule")


def test_each_camera_has_its_own_scene_and_events_begin_and_end(detector):
    deck = Deck(inside=True)
    with (
        http_server(mjpeg(Deck(inside=True))) as plain,
        http_server(mjpeg(deck)) as ruled,
        serving(detector, [(plain, None), (ruled, SCENE)]) as client,
    ):
        with client.stream("GET", "/v1/events") as stream:
            assert stream.headers["Content-Type"].startswith("text/event-stream")
            begin = next(rule_events(stream))
        assert (begin["camera"], begin["rule"], begin["state"]) == (2, "red in lane", "begin")
        assert [len(view["active"]) for view in client.get("/v1/cameras").json()] == [0, 1]
        with client.stream("GET", "/v1/events") as late:
            assert next(rule_events(late)) == begin
        deck.inside = False
        eventually(lambda: not client.get("/v1/cameras/2").json()["active"])
        with client.stream("GET", "/v1/events", headers={"Last-Event-ID": begin["sse_id"]}) as back:
            end = next(rule_events(back))
        assert (end["id"], end["state"], end["reason"]) == (begin["id"], "end", "cleared")
        with client.stream("GET", "/v1/cameras/1/results") as stream:
            results = messages(stream)
            first, second = next(results), next(results)
        assert second["frame"] > first["frame"]
        assert second["detections"][0]["track"] == 1


def test_a_lost_camera_is_offline_and_its_password_is_nowhere(detector, tmp_path, caplog, capfd):
    caplog.set_level(logging.INFO)
    camera = RtspCamera(tmp_path)
    with camera.running(Deck(inside=True)), serving(detector, [(camera.url, SCENE)]) as client:
        eventually(lambda: view_when(client, "online")["active"])
        said = [client.get("/v1/cameras").text]
        said.append(client.put("/v1/cameras/1/scene", content="picture: [100, 100]").text)
    with serving(detector, [(camera.url, SCENE)]) as client:
        eventually(lambda: view_when(client, "offline")["reason"] == "connection refused")
        for path in ("/v1/events", "/v1/cameras/1/results"):
            with client.stream("GET", path) as stream:
                said.append(str(next(messages(stream))))
        assert "detections" not in said[-1]
    assert all("***@127.0.0.1" in text for text in [*said, caplog.text])
    assert "hunter2" not in "".join([*said, caplog.text, *capfd.readouterr()])


def test_a_camera_that_cannot_see_shows_no_empty_scene_and_ends_no_event(detector):
    deck = Deck(inside=True)
    with http_server(mjpeg(deck)) as url, serving(detector, [(url, SCENE)]) as client:
        eventually(lambda: view_when(client, "online")["active"])
        deck.dark = True
        dark = view_when(client, "degraded")
        assert dark["reason"] == "dark"
        assert "detections" not in dark["result"]
        deck.unplugged = True
        lost = view_when(client, "offline")
        assert lost["result"] is None
        assert "picture" not in lost
        assert lost["active"]
        assert client.get("/healthz").json()["cameras"]["offline"] == 1
        deck.dark = deck.unplugged = False
        assert view_when(client, "online")["result"]["detections"]


def test_a_scene_can_be_replaced_and_a_bad_one_changes_nothing(detector):
    with http_server(mjpeg(Deck(inside=True))) as url, serving(detector, [(url, None)]) as client:
        view_when(client, "online")
        assert client.get("/v1/cameras/1/scene").status_code == 404
        assert client.put("/v1/cameras/1/scene", content=SCENE).json()["rules"] == ["red in lane"]
        for text, cause in {
            SCENE.replace("red", "whale"): "unknown class 'whale'",
            SCENE.replace("128", "200"): "is not the shape",
            "/some/scene.yaml": "expected keys",
        }.items():
            refused = client.put("/v1/cameras/1/scene", content=text)
            assert refused.status_code == 422
            assert cause in refused.json()["detail"]
        assert client.get("/v1/cameras/1/scene").text == SCENE
        eventually(lambda: client.get("/v1/cameras/1").json()["active"])
        assert {client.get(f"/v1/cameras/{n}").status_code for n in (0, 2)} == {404}


def test_a_scene_of_the_wrong_shape_degrades_the_camera_until_it_is_replaced(detector):
    wrong = SCENE.replace("128", "200")
    with http_server(mjpeg(Deck())) as url, serving(detector, [(url, wrong)]) as client:
        view = view_when(client, "degraded")
        assert view["reason"].startswith("its rules are off: its 128x96 picture is not the shape")
        assert view["picture"]
        client.put("/v1/cameras/1/scene", content=SCENE)
        view_when(client, "online")


def test_a_fault_in_processing_is_not_hidden_behind_the_last_result(detector, monkeypatch):
    with http_server(mjpeg(Deck())) as url, serving(detector, [(url, None)]) as client:
        view_when(client, "online")
        with monkeypatch.context() as patch:
            patch.setattr(Watch, "step", lambda *_: 1 / 0)
            assert "cannot be processed" in view_when(client, "offline")["reason"]
        view_when(client, "online")


def test_a_stuck_watch_is_not_hidden_behind_the_last_result(detector, monkeypatch):
    with http_server(mjpeg(Deck())) as url, serving(detector, [(url, None)]) as client:
        view_when(client, "online")
        released = threading.Event()
        monkeypatch.setattr("keelsight.server.cameras._STALE_S", 0.3)
        monkeypatch.setattr(Watch, "step", lambda *_: released.wait(20))
        assert view_when(client, "offline")["reason"] == "no new result"
        released.set()


def test_the_journal_forgets_old_messages_but_not_those_that_stand():
    journal = Journal(3)
    journal.add({"alarm": "open"}, "alarm")
    for number in range(100):
        journal.add({"number": number}, "other", stands=False)

    async def opening(after):
        return await anext(journal.stream(after))

    assert asyncio.run(opening(None)).count("data: ") == 1
    replay = asyncio.run(opening(0))
    assert replay.count("data: ") == 4
    assert replay.index("open") < replay.index('"number": 97')
