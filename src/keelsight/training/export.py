"""A torch network as a model file, and as an engine to hold that file against."""

import io
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from keelsight.core.errors import KeelsightError
from keelsight.core.files import replacing
from keelsight.nets.network import Network
from keelsight.runtime.engines import INPUT_NAMES, Engine
from keelsight.runtime.model_info import METADATA_KEY, ModelInfo

OPSET = 17
SCORE_TOLERANCE, BOX_TOLERANCE = 2e-3, 0.25
COMPARED = 20


class Deployed(nn.Module):
    """The whole of a model file: one picture's bytes in, boxes and scores out."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        image, *points = (part.permute(0, 3, 1, 2) for part in inputs)
        return self.network.decode(self.network(image.float() / 255, *points))


def torch_engine(network: Network) -> Engine:
    deployed, device = Deployed(network).eval(), next(network.parameters()).device

    @torch.no_grad()
    def run(*inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        boxes, scores = deployed(*(torch.tensor(part, device=device) for part in inputs))
        return boxes.cpu().numpy(), scores.cpu().numpy()

    return run


def to_onnx(network: Network, example: Sequence[np.ndarray], info: ModelInfo) -> onnx.ModelProto:
    """``example`` is one frame's ``network_inputs``."""
    names = list(INPUT_NAMES[: len(example)])
    axes = {name: {1: "height", 2: "width"} for name in names}
    axes |= {"boxes": {0: "n"}, "scores": {0: "n"}}
    file = io.BytesIO()
    # torch.export cannot follow torchvision's proposal code, so every network is traced.
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            Deployed(network).eval(),
            tuple(map(torch.tensor, example)),
            file,  # type: ignore[arg-type]
            input_names=names,
            output_names=["boxes", "scores"],
            dynamic_axes=axes if info.fit == "pad" else None,
            opset_version=OPSET,
            dynamo=False,
        )
    return onnx.load_from_string(file.getvalue())


def write_model(model: onnx.ModelProto, info: ModelInfo, path: Path) -> None:
    onnx.helper.set_model_props(model, {METADATA_KEY: info.to_json()})
    with replacing(path) as partial:
        partial.write_bytes(model.SerializeToString())


def check_agreement(
    exported: Engine, original: Engine, examples: Iterable[Sequence[np.ndarray]]
) -> None:
    """Each of torch's best candidates must be among the file's. Ties may change their order."""
    for inputs in examples:
        (boxes, scores), (true_boxes, true_scores) = exported(*inputs), original(*inputs)
        best = np.argsort(-true_scores.max(1))[:COMPARED]
        alike = np.abs(true_boxes[best, None] - boxes).max(2) <= BOX_TOLERANCE
        alike &= np.abs(true_scores[best, None] - scores).max(2) <= SCORE_TOLERANCE
        if not alike.any(1).all():
            _, height, width, _ = inputs[0].shape
            raise KeelsightError(f"the exported network disagrees with torch at {width}x{height}")
