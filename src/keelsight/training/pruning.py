"""Thinning a trained keel: each span keeps the channels that the others cannot stand in for.

Channels go one at a time, and the layer that read them is refitted to the rest by least squares
(Optimal Brain Surgeon: Hassibi and Stork, 1993). Training then wins back most of what is lost.
"""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from keelsight.nets.keel import Keel
from keelsight.nets.keel_spans import Span

DAMPING = 1e-3
CELLS = 2000  # taken from each batch at each span


@torch.no_grad()
def prune(network: Keel, counts: Sequence[int], batches: Iterable[Sequence[Tensor]]) -> None:
    """Leave each span with its count of channels. ``batches`` are the network's arguments."""
    spans = network.spans()
    seen: dict[nn.Module, list[Tensor]] = {span.reader: [] for span in spans}

    def watch(reader: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        cells = inputs[0].movedim(1, -1).flatten(0, 2)
        seen[reader].append(cells[torch.randperm(len(cells))[:CELLS]])

    hooks = [span.reader.register_forward_pre_hook(watch) for span in spans]
    for inputs in batches:
        network.eval()(*inputs)
    for hook in hooks:
        hook.remove()
    for span, count in zip(spans, counts, strict=True):
        _thin(span, count, torch.cat(seen[span.reader]).double())


def _thin(span: Span, count: int, cells: Tensor) -> None:
    moments, before = cells.T.cov(), span.reader.weight.flatten(1).double()
    damping = DAMPING * moments.diagonal().mean().clamp(min=1e-12)
    inverse = torch.linalg.inv(moments + damping * torch.eye(len(moments)))
    norm, weight, alive = span.norm, before.clone(), torch.ones(len(moments), dtype=torch.bool)
    assert norm.running_mean is not None and norm.running_var is not None
    worth = (norm.weight.square() / (norm.running_var + norm.eps)).double()
    for _ in range(len(moments) - count):
        costs = worth @ weight.square() / inverse.diagonal()
        lost = costs.where(alive, torch.inf).argmin()
        stand_ins = inverse[lost] / inverse[lost, lost]
        weight.addr_(weight[:, lost].clone(), stand_ins, alpha=-1)
        inverse.addr_(inverse[:, lost].clone(), stand_ins, alpha=-1)
        alive[lost] = False
    norm.running_mean += (weight - before) @ cells.mean(0)
    span.reader.weight.copy_(weight[..., None, None])
    span.keep(alive.nonzero()[:, 0])
