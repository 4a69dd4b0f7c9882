"""Static INT8: one file with quantise-dequantise pairs, which both engines fuse."""

import copy
import logging
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import GraphProto, helper, numpy_helper

from keelsight.runtime.engines import INPUT_NAMES  # and turns off onnxruntime's telemetry

WEIGHTED = ("Conv", "Gemm")
BETWEEN = ("Relu", "LeakyRelu", "Add", "Concat", "MaxPool", "Resize")
OUTLIER = 5


def quantise(model: onnx.ModelProto, examples: Iterable[Sequence[np.ndarray]]) -> onnx.ModelProto:
    """Quantise all that leads to a layer with weights. Decoding boxes needs real numbers."""
    from onnxruntime import quantization

    class Calibration(quantization.CalibrationDataReader):
        feed = (dict(zip(INPUT_NAMES, inputs, strict=False)) for inputs in examples)

        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(self.feed, None)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        logging.disable(logging.WARNING)  # its advice is not for our users
        # Its calls would give a bare root logger a handler, which then repeats all our lines.
        logging.root.addHandler(placeholder := logging.NullHandler())
        try:
            quantization.quantize_static(
                copy.deepcopy(model),
                path,
                Calibration(),
                per_channel=True,
                # With 8-bit weights, sums overflow on x86 CPUs that lack VNNI.
                reduce_range=True,
                activation_type=quantization.QuantType.QUInt8,
                nodes_to_quantize=_trunk(model.graph),
            )
        finally:
            logging.disable(logging.NOTSET)
            logging.root.removeHandler(placeholder)
        quantised = onnx.load(path)
    _feed_bytes_straight_in(quantised.graph)
    _leave_exact(quantised.graph)
    _drop_unused(quantised.graph)
    return quantised


def _trunk(graph: GraphProto) -> list[str]:
    """The layers with weights, and the simple nodes between them."""
    names, wanted = [], set[str]()
    for node in reversed(graph.node):
        if node.op_type in WEIGHTED or (node.op_type in BETWEEN and node.output[0] in wanted):
            names.append(node.name)
            wanted.update(node.input)
    return names


def _feed_bytes_straight_in(graph: GraphProto) -> None:
    """The picture is quantised already: skip its trip through floats."""
    producers = {output: node for node in graph.node for output in node.output}
    stem = next(node for node in graph.node if node.op_type == "Conv")
    chain = [producers[stem.input[0]]]
    while chain[-1].input[0] in producers:
        chain.append(producers[chain[-1].input[0]])
    expected = ["DequantizeLinear", "QuantizeLinear", "Div", "Cast", "Transpose"]
    if [node.op_type for node in chain] == expected:
        graph.initializer.append(numpy_helper.from_array(np.array(1 / 255, np.float32), "step"))
        graph.initializer.append(numpy_helper.from_array(np.array(0, np.uint8), "black"))
        # In this order alone does OpenVINO run the first layer in INT8.
        last, first = chain[0], chain[-1]
        transpose = helper.make_node("Transpose", ["pixels"], last.output, perm=[0, 3, 1, 2])
        first.CopyFrom(helper.make_node("DequantizeLinear", ["image", "step", "black"], ["pixels"]))
        last.CopyFrom(transpose)


def _leave_exact(graph: GraphProto) -> None:
    """Keep in floating point the predictions, and any map that eight bits would serve badly.

    In pretrained backbones a few channels can grow so large that, on their scale, the rest vanish.
    """
    producers = {output: node for node in graph.node for output in node.output}
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    pairs = [
        (node, producers[producers[node.input[0]].input[0]])
        for node in graph.node
        if node.op_type == "DequantizeLinear"
        and node.input[0] in producers
        and producers[node.input[0]].input[0] in producers
    ]
    steps = [float(numpy_helper.to_array(tensors[node.input[1]]).item()) for node, _ in pairs]
    coarsest = OUTLIER * np.percentile(steps, 75)
    for (node, source), step in zip(pairs, steps, strict=True):
        # A ReLU has been merged into its pair, which must therefore stay.
        signed = numpy_helper.to_array(tensors[node.input[2]]).item() > 0
        predicts = source.op_type in WEIGHTED and "predict" in source.name
        if predicts or (signed and step > coarsest):
            node.CopyFrom(helper.make_node("Identity", source.output, node.output, node.name))


def _drop_unused(graph: GraphProto) -> None:
    used, nodes = {output.name for output in graph.output}, []
    for node in reversed(graph.node):
        if used.intersection(node.output):
            used.update(node.input)
            nodes.append(node)
    tensors = [tensor for tensor in graph.initializer if tensor.name in used]
    graph.CopyFrom(helper.make_graph(nodes[::-1], "keelsight", graph.input, graph.output, tensors))
