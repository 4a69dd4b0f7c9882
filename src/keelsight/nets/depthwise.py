"""A depthwise convolution whose gradients stay on oneDNN's fast CPU kernels.

oneDNN has no vector kernel for the weight gradient of a filter wider than three, nor for the
strided input gradient in bfloat16. Its stand-ins took over half of a keel-n training step.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional, grad


class DepthwiseConv2d(nn.Conv2d):
    def __init__(self, channels: int, kernel: int, stride: int) -> None:
        super().__init__(channels, channels, kernel, stride, kernel // 2, 1, channels, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        if not (features.is_cpu and torch.is_grad_enabled()):
            return super().forward(features)
        return _Depthwise.apply(features, self.weight.to(features.dtype), self.stride[0])


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, weight: Tensor, stride: int) -> Tensor:
        ctx.save_for_backward(features, weight)
        ctx.stride = stride
        channels, _, kernel, _ = weight.shape
        return functional.conv2d(features, weight, None, stride, kernel // 2, 1, channels)

    @staticmethod
    def backward(ctx: Any, *outputs: Tensor) -> tuple[Tensor, Tensor, None]:
        features, weight = ctx.saved_tensors
        output = outputs[0].contiguous(memory_format=torch.channels_last)
        stride, (channels, _, kernel, _) = ctx.stride, weight.shape
        half = kernel // 2
        exact = torch.float32 if stride > 1 else output.dtype
        to_features = grad.conv2d_input(
            features.shape, weight.to(exact), output.to(exact), stride, half, 1, channels
        )
        if kernel == 3:
            to_weight = grad.conv2d_weight(features, weight.shape, output, stride, 1, 1, channels)
            return to_features, to_weight, None
        to_weight = torch.empty_like(weight)
        for column in (*range(0, kernel - 3, 3), kernel - 3):
            # These columns of the filter meet the features shifted sideways.
            shifted = functional.pad(features, (half - column, column + 2 - half, half, half))
            to_weight[..., column : column + 3] = grad.conv2d_weight(
                shifted, (channels, 1, kernel, 3), output, stride, 0, 1, channels
            )
        return to_features, to_weight, None
