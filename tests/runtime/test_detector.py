import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from keelsight.core.errors import InputError, UsageError
from keelsight.core.parallel import core_count
from keelsight.core.suppression import Suppression
from keelsight.media.frame import ArrayFrame
from keelsight.runtime.detector import Detector, load
from keelsight.runtime.model_info import ModelInfo
from tests.helpers import blob_model, blob_picture

BOX = [64, 32, 192, 128]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return blob_model(tmp_path_factory.mktemp("run") / "model.onnx")


@pytest.fixture(scope="module")
def detector(model):
    return load(model)


def picture(path=None):
    return blob_picture([("red", BOX)], (512, 300), path)


def fixed(boxes, scores, **info):
    """A detector whose engine always gives these outputs."""
    outputs = np.array(boxes, np.float32), np.array(scores, np.float32)
    return Detector(lambda _: outputs, ModelInfo("fixed", ("a", "b"), 64, (0.5, 0.2), **info))


@pytest.mark.parametrize("engine", ["openvino", "onnxruntime"])
def test_each_engine_gives_boxes_in_the_pictures_pixels(model, engine):
    pytest.importorskip(engine)
    detector = load(model.parent, engine=engine)
    [(_, streamed)] = detector.stream(ArrayFrame(picture()))
    for found in (detector(picture()), streamed):
        assert found.records() == [{"class": "red", "score": 0.9, "box": BOX}]


def test_every_form_of_a_picture_gives_the_same(detector, tmp_path):
    path = tmp_path / "a.png"
    rgb = picture(path)
    opaque = np.dstack([rgb, np.full(rgb.shape[:2], 255, np.uint8)])
    reversed_view = rgb[..., ::-1].copy()[..., ::-1]
    forms = [path, str(path), path.read_bytes(), Image.fromarray(rgb), opaque, reversed_view]
    for form in [*forms, rgb / 255, rgb.astype(int)]:
        assert detector(form).records() == detector(rgb).records()


@pytest.mark.parametrize("wrong", [np.zeros((3, 40, 60)), np.zeros((0, 5, 3)), np.zeros(9), None])
def test_what_is_no_picture_is_refused(detector, wrong):
    with pytest.raises(UsageError, match="picture"):
        detector(wrong)


@pytest.mark.parametrize("info", [{"fit": "stretch", "size": 100}, {"channels": 1}, {"size": 1024}])
def test_other_inputs_give_the_same_box(tmp_path, info):
    colour = "white" if "channels" in info else "red"
    found = load(blob_model(tmp_path / "m.onnx", **info))(blob_picture([(colour, BOX)], (512, 300)))
    np.testing.assert_allclose(found.boxes, [BOX], atol=4)


def test_the_engine_is_given_padded_bytes():
    given = []

    def engine(image):
        given.append(image)
        return np.zeros((0, 4), np.float32), np.zeros((0, 1), np.float32)

    found = Detector(engine, ModelInfo("spy", ("a",), 100, (0.5,)))(blob_picture([], (400, 160)))
    assert found.boxes.shape == (0, 4)
    assert (given[0].shape, given[0].dtype) == ((1, 64, 128, 3), np.uint8)
    assert (given[0][0, :40, :100] == 20).all()
    assert (given[0][0, 40:] == 114).all() and (given[0][0, :, 100:] == 114).all()


def test_thresholds_are_per_class_until_conf_replaces_them():
    detector = fixed([[0, 0, 9, 9], [20, 0, 29, 9]], [[0.4, 0], [0, 0.3]])
    image = np.zeros((64, 64), np.uint8)
    assert detector(image).labels == ["b"]
    assert detector.with_settings(conf=0.1)(image).labels == ["a", "b"]
    assert detector.with_settings(conf=0.1, max_detections=1)(image).labels == ["a"]
    assert detector.with_settings(conf=[0.1, 0.9])(image).labels == ["a"]


def test_boxes_in_the_padding_or_not_finite_are_dropped_and_the_rest_clipped():
    boxes = [[0, 20, 9, 30], [np.nan, 0, 9, 9], [-5, 8, 70, 30]]
    found = fixed(boxes, [[0.9, 0]] * 3)(np.zeros((32, 128), np.uint8))
    assert found.boxes.tolist() == [[0, 16, 128, 32]]


def test_conf_does_not_change_an_adaptive_sigma():
    boxes = [[0, 0, 20, 20], [8, 0, 28, 20], [40, 40, 50, 50]]
    rule = Suppression("soft", sigma=0.1, omega=0.2, count_floor=0.1)
    detector = fixed(boxes, [[0.9, 0], [0.8, 0], [0.15, 0]], suppression=rule)
    for conf in (0.01, 0.5):
        found = detector.with_settings(conf=conf)(np.zeros((64, 64), np.uint8))
        assert found.scores[1] == pytest.approx(0.8 * np.exp(-((3 / 7) ** 2) / 0.7))


@pytest.mark.parametrize(
    "settings",
    [{"conf": 50}, {"conf": np.nan}, {"conf": [0.1] * 3}, {"size": 0}, {"engine": "abacus"}],
)
def test_wrong_settings_are_refused(model, settings):
    with pytest.raises(UsageError, match=next(iter(settings))):
        load(model, **settings)


def test_stream_keeps_frames_and_errors_in_order(detector, tmp_path):
    for name in "ad":
        picture(tmp_path / f"{name}.png")
    (tmp_path / "b.png").write_text("not a picture")
    sources, events = [tmp_path / f"{name}.png" for name in "abcd"], []
    for frame, _ in detector.stream(sources, lambda error: events.append(str(error))):
        events.append(frame.source)
    assert [event.split(": ")[0] for event in events] == list(map(str, sources))

    stream = detector.stream(sources)
    assert next(stream)[0].source == str(sources[0])
    with pytest.raises(InputError, match=r"b\.png"):
        next(stream)


def test_stream_reads_only_a_little_ahead(detector):
    made = itertools.count()
    stream = detector.stream(ArrayFrame(picture(), index=index) for index in made)
    assert [frame.index for frame, _ in itertools.islice(stream, 5)] == [0, 1, 2, 3, 4]
    stream.close()
    assert next(made) <= 5 + 4 * core_count()


def test_stream_takes_arrays_from_a_camera_that_reuses_its_buffer(detector):
    boxes = [[8 * step, 8, 8 * step + 16, 40] for step in range(8)]

    def camera():
        buffer = blob_picture()
        for box in boxes:
            buffer[:] = blob_picture([("red", box)])
            yield buffer

    found = {frame.index: each.boxes[0].tolist() for frame, each in detector.stream(camera())}
    assert found == dict(enumerate(boxes))


def test_threads_can_share_a_detector(detector):
    boxes = [[4 * step, 8, 4 * step + 16, 40] for step in range(24)]
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(detector, [blob_picture([("red", box)]) for box in boxes])
        assert [each.boxes[0].tolist() for each in found] == boxes


def test_tiles_find_what_shrinking_loses(tmp_path):
    ship, boat = [96, 96, 704, 320], [400, 402, 406, 408]
    large = blob_picture([("red", ship), ("red", boat)], (1024, 512))
    detector = load(blob_model(tmp_path / "m.onnx", tiled=True))
    assert sorted(detector(large).boxes.tolist()) == [ship, boat]
    assert detector.with_settings(tiled=False)(large).boxes.tolist() == [ship]
