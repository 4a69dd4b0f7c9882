"""What every network in the table owes the loop, the exporter and ``Detector``."""

import json
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import pytest
import torch

from keelsight.media.frame import ArrayFrame
from keelsight.nets.anchoring import anchor_sizes
from keelsight.nets.network import Network, Target
from keelsight.nets.table import NETWORKS
from keelsight.runtime.detector import Detector, load
from keelsight.runtime.engines import choose_engine, installed_engines
from keelsight.runtime.fitting import network_inputs
from keelsight.runtime.model_file import read_model
from keelsight.runtime.model_info import ModelInfo
from keelsight.training.batches import Batch
from keelsight.training.export import check_agreement, to_onnx, torch_engine, write_model
from keelsight.training.quantise import quantise
from tests.helpers import blob_picture

SIZE, STEPS = 96, 12
SMALL = {
    "width": 1 / 16,
    "anchors": anchor_sizes((16, 28, 48), (0.5, 1, 2)),
    "regions": 8,
    "proposals": 20,
    "pool": 4,
}
BLOBS = [("red", (8, 10, 40, 36)), ("green", (58, 24, 84, 58))]
TRAINED_ON = ArrayFrame(blob_picture(BLOBS, (SIZE, 64)))
NONE, NO_IDS = torch.zeros(0, 4), torch.zeros(0, dtype=torch.long)
EVERYWHERE = torch.tensor([[-9999.0, -9999.0, 9999.0, 9999.0]])
# None has the shape that is traced. The last is larger than it, once fitted.
PICTURES = {
    "wide": (
        blob_picture([("red", (10, 4, 50, 30)), ("green", (90, 8, 120, 36))], (150, 40)),
        SIZE,
    ),
    "tall": (blob_picture([("green", (6, 20, 36, 60))], (50, 110)), SIZE),
    # Ripples, since on a perfectly even picture each engine picks other proposals among the ties.
    "empty": (np.random.default_rng(0).integers(0, 40, (150, 200, 3), np.uint8), 2 * SIZE),
}
WITHOUT_TORCH = """
import json, sys
import numpy as np
from keelsight.runtime.detector import load
picture, *files = sys.argv[1:]
detectors = (load(file, conf=0, engine="onnxruntime") for file in files)
print(json.dumps([detector(np.load(picture)).scores[0].item() for detector in detectors]))
assert "torch" not in sys.modules
"""


class Made(NamedTuple):
    network: Network
    info: ModelInfo
    losses: list[float]
    file: Path


def build(name, classes=2, channels=3):
    torch.manual_seed(0)
    entry = NETWORKS[name]
    options = {option: value for option, value in SMALL.items() if entry.takes(option)}
    info = ModelInfo(
        name, ("red", "green", "blue")[:classes], SIZE, (0.25,) * classes, entry.stride, channels,
        entry.fit, points=entry.recipe.get("points", "none"),
    )  # fmt: skip
    return entry.build(classes, channels, False, **options), info


def inputs_of(info, frames):
    parts = zip(*(network_inputs(frame, info) for frame in frames), strict=True)
    pixels, *points = (torch.tensor(np.concatenate(part)) for part in parts)
    return Batch(pixels, [], [], *points).inputs(torch.device("cpu"))


def target_of(info):
    stretch = SIZE / 64 if info.fit == "stretch" else 1
    boxes = torch.tensor([box for _, box in BLOBS]) * torch.tensor([1.0, stretch] * 2)
    return Target(boxes, torch.arange(2) % len(info.classes), NONE)


def fit_norms(network, info):
    """Statistics from one repeated picture would send any other's scores to 0 or 1."""
    scenes = [BLOBS, [("green", (4, 4, 70, 50))], [("red", (30, 40, 90, 90))], []]
    frames = [ArrayFrame(blob_picture(blobs, (SIZE, SIZE))) for blobs in scenes]
    for layer in network.modules():
        if hasattr(layer, "running_mean"):
            layer.momentum = 1
    with torch.no_grad():
        network.loss(network(*inputs_of(info, frames)), [target_of(info)] * len(frames))


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """Each network after a few steps on one batch, and its file."""
    folder, done = tmp_path_factory.mktemp("networks"), {}

    def make(name):
        if name not in done:
            network, info = build(name)
            optimiser, losses = torch.optim.Adam(network.parameters(), 2e-3, fused=True), []
            inputs, targets = inputs_of(info, [TRAINED_ON] * 2), [target_of(info)] * 2
            for _ in range(STEPS):
                loss = sum(network.loss(network(*inputs), targets).values())
                loss.backward()
                optimiser.step()
                optimiser.zero_grad()
                losses.append(loss.item())
            fit_norms(network, info)
            example = network_inputs(TRAINED_ON, info)
            write_model(to_onnx(network, example, info), info, file := folder / f"{name}.onnx")
            done[name] = Made(network.eval(), info, losses, file)
        return done[name]

    return make


every_network = pytest.mark.parametrize("name", NETWORKS)


@every_network
def test_the_loss_falls(made, name):
    losses = made(name).losses
    assert losses[-1] < 0.9 * losses[0]


@every_network
@pytest.mark.parametrize("engine", installed_engines())
def test_the_file_agrees_with_torch(made, name, engine):
    network, info, _, file = made(name)
    exported, original = choose_engine(engine)(read_model(file)), torch_engine(network)
    for pixels, size in PICTURES.values():
        ours, theirs = (
            Detector(each, info).with_settings(conf=0, size=size if info.fit == "pad" else None)
            for each in (exported, original)
        )
        check_agreement(exported, original, [network_inputs(ArrayFrame(pixels), ours.info)])
        assert ours(pixels).scores[0] == pytest.approx(theirs(pixels).scores[0], abs=2e-3)


@every_network
def test_the_file_is_standard_and_names_its_outputs(made, name):
    model = onnx.load(made(name).file)
    onnx.checker.check_model(model)
    assert {node.domain for node in model.graph.node} == {""}
    # Muon and INT8 know the output layers by name.
    weighted = [node.name for node in model.graph.node if node.op_type in ("Conv", "Gemm")]
    assert "predict" in weighted[-1]
    assert "predict" not in weighted[0]


def test_the_files_run_without_torch(made, tmp_path):
    pixels = PICTURES["wide"][0]
    np.save(tmp_path / "wide.npy", pixels)
    every = [made(name) for name in NETWORKS]
    command = [sys.executable, "-c", WITHOUT_TORCH, tmp_path / "wide.npy"]
    done = subprocess.run([*command, *(each.file for each in every)], capture_output=True)
    assert done.returncode == 0, done.stderr
    in_torch = (Detector(torch_engine(each.network), each.info) for each in every)
    best = [detector.with_settings(conf=0)(pixels).scores[0] for detector in in_torch]
    assert json.loads(done.stdout) == pytest.approx(best, abs=2e-3)


# Training's own tests take the keel and YOLO networks through INT8.
@pytest.mark.parametrize("name", ["faster-rcnn-ship", "faster-rcnn-vgg16", "ssd300", "retinanet"])
def test_the_file_can_be_quantised(made, name, tmp_path):
    _, info, _, file = made(name)
    small = quantise(onnx.load(file), [network_inputs(TRAINED_ON, info)])
    assert any(node.op_type == "QuantizeLinear" for node in small.graph.node)
    write_model(small, info, tmp_path / "small.onnx")
    exact = load(file, conf=0, engine="onnxruntime")(TRAINED_ON).scores[0]
    for engine in installed_engines():
        found = load(tmp_path / "small.onnx", conf=0, engine=engine)(TRAINED_ON)
        assert found.scores[0] == pytest.approx(exact, abs=0.15)


@every_network
def test_odd_batches_are_learned_from(name):
    """One grey picture and one class, in bfloat16: with objects, with none, and all ignored."""
    network, info = build(name, classes=1, channels=1)
    totals = []
    for target in (target_of(info), Target(NONE, NO_IDS, NONE), Target(NONE, NO_IDS, EVERYWHERE)):
        network.zero_grad()
        with torch.autocast("cpu", torch.bfloat16):
            total = sum(network.loss(network(*inputs_of(info, [TRAINED_ON])), [target]).values())
        total.backward()
        # Training on several GPUs needs a gradient for every weight, at every step.
        assert all(weight.grad.isfinite().all() for weight in network.parameters())
        totals.append(total.item())
    assert min(totals[:2]) > 0
    assert totals[2] == 0


@every_network
def test_class_rows_name_every_layer_that_depends_on_the_classes(made, name):
    two, three = made(name).network.state_dict(), (network := build(name, 3)[0]).state_dict()
    differing = {key.rpartition(".")[0] for key in two if two[key].shape != three[key].shape}
    rows = network.class_rows()
    assert set(rows) == differing
    for layer, classes in rows.items():
        assert "predict" in layer
        assert len(classes) == len(three[f"{layer}.weight"])
        assert set(classes) - {-1} == {0, 1, 2}
