from dataclasses import replace

import numpy as np
import pytest
import torch

import keelsight
from keelsight.core.errors import KeelsightError, UsageError
from keelsight.runtime.engines import ENGINES
from keelsight.runtime.fitting import network_inputs
from keelsight.runtime.model_info import ModelInfo
from keelsight.sonar.ping import Ping
from keelsight.training.batches import Batches
from keelsight.training.export import check_agreement, to_onnx, torch_engine, write_model
from keelsight.training.plan import make_plan
from keelsight.training.recipe import make_recipe
from tests.training.fans import FAN, fan_set
from tests.training.sets import started

STILL = {"zoom": 1, "stretch": 1, "mirror": 0, "light": 0, "speckle": 0}
INFO = ModelInfo(
    "yolov3f", ("disc", "bar"), 128, (0.5, 0.5), channels=1, input_kind="sonar-fan", points="map"
)


@pytest.fixture(scope="module")
def fans(tmp_path_factory):
    return keelsight.open_dataset(fan_set(tmp_path_factory.mktemp("fans")))


def batch_of(fans, **settings):
    recipe = make_recipe(None, network="yolov3f", size=128, **settings)
    return Batches(fans.splits["train"], make_plan(recipe, fans)).make(0)


@pytest.mark.parametrize("form", ["map", "mask"])
def test_training_and_detection_make_the_same_points(fans, form):
    plan = make_plan(make_recipe(None, size=128, points=form, augmentation=STILL), fans)
    batch = Batches(fans.splits["train"], replace(plan, window=FAN.size)).make(0, mosaics=False)
    [(index, _)] = batch.origins[0]
    _, points = network_inputs(fans.splits["train"][index].frame(), replace(INFO, points=form))
    height = FAN.size[1]
    assert points.any()
    np.testing.assert_array_equal(batch.points[0], points[0, :height])
    assert not points[0, height:].any()


def test_points_stay_where_they_were_in_the_water_and_port_stays_left(fans):
    batch, mirrored = batch_of(fans, augmentation={"mosaic": 0.5}), set()
    for points, origins in zip(batch.points.numpy(), batch.origins, strict=True):
        for _, placed in origins:
            left, top, right, bottom = placed.pane
            rows, columns = np.nonzero(points[top:bottom, left:right].any(2))
            places = np.stack([columns + left, rows + top], 1)
            across, down = ((places + 0.5 - placed.shift) / placed.gain).T
            ahead = (FAN.apex[1] - down) / FAN.radius[1]
            aside = (across - FAN.apex[0]) / FAN.radius[0] * np.sign(placed.gain[0])
            wanted = np.stack([ahead, aside, 0 * ahead], 1)
            np.testing.assert_allclose(points[places[:, 1], places[:, 0]], wanted, atol=0.03)
            if len(places):
                mirrored.add(bool(placed.gain[0] < 0))
    assert mirrored == {False, True}


def test_gain_and_speckle_leave_the_points_alone(fans):
    weak, strong = (batch_of(fans, augmentation={"light": n, "speckle": n}) for n in (0.01, 0.5))
    assert not torch.equal(weak.pixels, strong.pixels)
    assert torch.equal(weak.points, strong.points)


def test_a_black_patch_hides_its_points(fans):
    clear, patched = (batch_of(fans, augmentation={**STILL, "occlusion": n}) for n in (0, 1))
    hidden = (clear.pixels != patched.pixels)[..., 0]
    assert clear.points[hidden].any()
    assert not patched.points[hidden].any()


def test_the_mask_holds_no_coordinates(fans):
    mask, full = batch_of(fans, points="mask").points, batch_of(fans).points
    assert mask.unique().tolist() == [0, 1]
    assert torch.equal(mask.any(-1), full.any(-1))


def test_only_a_network_with_points_pays_for_them(fans):
    plan = make_plan(make_recipe(None), fans)
    assert Batches(fans.splits["train"], plan).make(0).points is None
    assert len(network_inputs(fans.samples[0].frame(), replace(INFO, points="none"))) == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"network": "yolov3", "points": "map"}, "yolov3 cannot take them"),
        ({"network": "yolov3f", "points": "none"}, "yolov3f needs map or mask"),
        ({"network": "yolov3f", "tiled": True}, "cannot search in tiles"),
        ({"anchors": "fitted"}, "not keel-n"),
    ],
)
def test_a_part_that_the_network_lacks_is_refused(fans, settings, message):
    with pytest.raises(UsageError, match=message):
        make_plan(make_recipe(None, **settings), fans)


@pytest.fixture(scope="module")
def exported(fans, tmp_path_factory):
    """keel-n as it starts from the bundled camera model, but heeding its points."""
    network = started(make_plan(make_recipe(None, points="map"), fans), fans)
    torch.nn.init.normal_(network.get_parameter("backbone.stages.0.0.point_weight"))
    path = tmp_path_factory.mktemp("model") / "model.onnx"
    write_model(to_onnx(network, network_inputs(fans.samples[0].frame(), INFO), INFO), INFO, path)
    return network, path


@pytest.mark.parametrize("engine", ENGINES)
def test_the_model_file_takes_points_on_each_engine(fans, exported, engine):
    pytest.importorskip(engine)
    network, path = exported
    detector, original = keelsight.load(path, engine=engine, conf=1e-4), torch_engine(network)
    examples = [network_inputs(fans.samples[1].frame(), replace(INFO, size=n)) for n in (128, 64)]
    check_agreement(detector._engine, original, examples)
    with pytest.raises(KeelsightError, match="disagrees"):
        check_agreement(
            lambda image, points: detector._engine(image, 0 * points), original, examples
        )
    echoes = np.random.default_rng(0).integers(255, size=(80, 32), dtype=np.uint8)
    assert len(detector(Ping.from_beams(echoes, range_max_m=9, fov_deg=90)).extras["range_m"])
    with pytest.raises(UsageError, match="cannot search in tiles"):
        detector.with_settings(tiled=True)
