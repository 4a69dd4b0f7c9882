"""ResNet-50 and VGG16 at any width. At full width they take timm's ImageNet weights."""

import math
from typing import Any

import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn
from torchvision.models import vgg

from keelsight.core.errors import UsageError
from keelsight.nets.darknet import narrowed
from keelsight.nets.network import Network
from keelsight.nets.pretrained import timm_model

RESNET_WEIGHTS, VGG_WEIGHTS = "resnet50.a1_in1k", "vgg16.tv_in1k"
Layer = nn.Conv2d | nn.Linear


class Narrowable(Network):
    """``width`` multiplies every layer's channels. ImageNet weights fit only the full width.

    Pretrained stages up to res``frozen``, or conv``frozen``, stay as they are.
    """

    backbone: "ResNet50 | Vgg16"

    def __init__(self, width: float, frozen: int) -> None:
        super().__init__()
        if not 0 < width <= 1:
            raise UsageError("options: width must be above 0 and at most 1")
        if frozen not in range(5):
            raise UsageError("options: frozen is the last stage that is kept, from 0 to 4")
        self._frozen = int(frozen)

    def early_layers(self) -> nn.Module:
        return self.backbone.kept(self._frozen)

    @classmethod
    def can_be_pretrained(cls, width: float = 1.0, **_: Any) -> bool:
        return width == 1


class Normalise(nn.Module):
    """ImageNet's normalisation, which also spreads a grey picture over three channels."""

    mean: Tensor
    std: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name, values in (("mean", IMAGENET_DEFAULT_MEAN), ("std", IMAGENET_DEFAULT_STD)):
            self.register_buffer(name, torch.tensor(values).view(1, 3, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std


class ResNet50(nn.Module):
    """``widths`` are the channels of res3, res4 and res5, at strides 8, 16 and 32."""

    def __init__(self, width: float, pretrained: bool) -> None:
        super().__init__()
        inner = tuple(narrowed(count, width) for count in (64, 128, 256, 512))
        source = timm_model(RESNET_WEIGHTS, pretrained, channels=inner)
        if pretrained:
            _shrink_filters(source)
        self.stem = nn.Sequential(
            Normalise(), source.conv1, source.bn1, source.act1, source.maxpool
        )
        self.res2, self.res3 = source.layer1, source.layer2
        self.res4, self.res5 = source.layer3, source.layer4
        self.widths = [4 * count for count in inner[1:]]

    def forward(self, images: Tensor) -> list[Tensor]:
        """The maps of res3 and res4. What res5 runs on is the caller's choice."""
        fine = self.res3(self.res2(self.stem(images)))
        return [fine, self.res4(fine)]

    def kept(self, last: int) -> nn.Module:
        """The stages up to res``last``, and every norm: a few pictures give poor statistics."""
        norms = (layer for layer in self.modules() if isinstance(layer, nn.BatchNorm2d))
        return nn.ModuleList([*list(self.children())[:last], *norms])


class Vgg16(nn.Module):
    """The maps of conv4_3 and conv5_3, at strides 8 and 16, and the layers that follow them.

    ``fc6`` and ``fc7`` are the caller's form of the classifier's: as they were, or convolutions
    that keep an even spread of their weights, as SSD's do.
    """

    def __init__(self, width: float, pretrained: bool, fc6: Layer, fc7: Layer) -> None:
        super().__init__()
        layers = vgg.make_layers([n if n == "M" else narrowed(n, width) for n in vgg.cfgs["D"]])
        self.early = nn.Sequential(Normalise(), *layers[:10])
        self.conv4, self.conv5, self.fc6, self.fc7 = layers[10:23], layers[23:30], fc6, fc7
        for layer in self.modules():
            if isinstance(layer, nn.MaxPool2d):
                layer.ceil_mode = True  # SSD300's 75 cells become 38
            elif isinstance(layer, Layer) and not pretrained:
                start_for_relu(layer)
        if pretrained:
            source = timm_model(VGG_WEIGHTS, pretrained=True)
            layers.load_state_dict(source.features.state_dict())
            for layer, old in ((fc6, source.pre_logits.fc1), (fc7, source.pre_logits.fc2)):
                for name, weight in layer.named_parameters():
                    _thin(old.get_parameter(name), weight)

    def forward(self, images: Tensor) -> list[Tensor]:
        fine = self.conv4(self.early(images))
        return [fine, self.conv5(fine)]

    def kept(self, last: int) -> nn.Module:
        """The stages up to conv``last``."""
        return nn.ModuleList([*self.early, *self.conv4][: (0, 6, 11, 18, 24)[last]])


@torch.no_grad()
def _shrink_filters(resnet: nn.Module) -> None:
    """These weights are over ten times the usual size, so usual rates would hardly move them.

    The norm after each layer makes up for the change.
    """
    layers: list[Any] = [m for m in resnet.modules() if isinstance(m, nn.Conv2d | nn.BatchNorm2d)]
    for conv, norm in zip(layers[::2], layers[1::2], strict=True):
        factor = len(conv.weight) ** 0.5 / conv.weight.norm()
        spread = (norm.running_var + norm.eps).sqrt() * factor
        conv.weight *= factor
        norm.running_mean *= factor
        norm.running_var *= factor**2
        norm.weight *= (norm.running_var + norm.eps).sqrt() / spread


@torch.no_grad()
def _thin(old: Tensor, new: Tensor) -> None:
    """Copy all of ``old`` if it fits, or else every nth along each axis."""
    if old.numel() != new.numel():
        steps = (math.ceil(was / now) for was, now in zip(old.shape, new.shape, strict=True))
        old = old[tuple(slice(None, None, step) for step in steps)]
    new.copy_(old.reshape(new.shape))


def start_for_relu(layer: Layer) -> None:
    """With no norm between them, layers that start at torch's default scale lose the signal."""
    nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    nn.init.zeros_(layer.get_parameter("bias"))
