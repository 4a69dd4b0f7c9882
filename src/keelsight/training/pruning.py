"""Thinning a trained keel: each span keeps the channels that the others cannot stand in for.

Channels go one at a time, and the layer that read them is refitted to the rest by least squares
(Optimal Brain Surgeon: Hassibi and Stork, 1993). Training then wins back most of what is lost.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from keelsight.nets.keel import Keel
from keelsight.nets.keel_spans import Span

DAMPING = 1e-3
CELLS = 2000  # taken from each batch at each span


@torch.no_grad()
def prune(network: Keel, counts: Sequence[int], batches: Iterable[Sequence[Tensor]]) -> None:
    """Leave each span with its count of channels. ``batches`` are the network's arguments."""
    wanted = zip(network.spans(), counts, strict=True)
    cuts = [(span, count) for span, count in wanted if count < span.width]
    seen: dict[nn.Module, list[Tensor]] = {span.reader: [] for span, _ in cuts}

    def watch(reader: Any, inputs: tuple[Tensor, ...]) -> None:
        patches = functional.unfold(inputs[0], reader.kernel_size, 1, reader.padding, reader.stride)
        cells = patches.mT.flatten(0, 1)
        seen[reader].append(cells[torch.randperm(len(cells))[:CELLS]])

    hooks = [reader.register_forward_pre_hook(watch) for reader in seen]
    for inputs in batches:
        network.eval()(*inputs)
    for hook in hooks:
        hook.remove()
    for span, count in cuts:
        _thin(span, count, torch.cat(seen[span.reader]).double())


def _thin(span: Span, count: int, cells: Tensor) -> None:
    moments, before = cells.T.cov(), span.reader.weight.flatten(1).double()
    damping = DAMPING * moments.diagonal().mean().clamp(min=1e-12)
    inverse = torch.linalg.inv(moments + damping * torch.eye(len(moments)))
    norm, weight, alive = span.norm, before.clone(), torch.ones(span.width, dtype=torch.bool)
    assert norm.running_mean is not None and norm.running_var is not None
    worth = (norm.weight.square() / (norm.running_var + norm.eps)).double()
    taps = torch.arange(len(moments)).view(span.width, -1)  # each channel's columns of the filters
    for _ in range(span.width - count):
        columns = taps[alive]
        blocks = torch.linalg.inv(inverse[columns[:, :, None], columns[:, None]])
        reads = weight[:, columns]
        cheapest = torch.einsum("o,oci,cij,ocj->c", worth, reads, blocks, reads).argmin()
        lost = columns[cheapest]
        stand_ins = blocks[cheapest] @ inverse[lost]
        weight.addmm_(weight[:, lost], stand_ins, alpha=-1)
        inverse.addmm_(inverse[:, lost], stand_ins, alpha=-1)
        alive[lost[0] // len(lost)] = False
    norm.running_mean += (weight - before) @ cells.mean(0)
    span.reader.weight.copy_(weight.view(span.reader.weight.shape))
    span.keep(alive.nonzero()[:, 0])
