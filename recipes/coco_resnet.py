"""Give faster-rcnn-ship a COCO-trained start: python recipes/coco_resnet.py OUT

The backbone is that of facebook/detr-resnet-50 (Apache-2.0), a 170 MB download. Having learned to
place boxes, it needs fewer steps than ImageNet's. The rest of the network is untrained.
"""

import argparse
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

from keelsight.nets.table import entry
from keelsight.runtime.model_info import Card, ModelInfo
from keelsight.training.weights import Trained

NETWORK, PREFIX = "faster-rcnn-ship", "model.backbone.conv_encoder.model."
PARTS = {"conv1": "stem.1", "bn1": "stem.2", **{f"layer{n}": f"res{n + 1}" for n in range(1, 5)}}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("out", type=Path)
out = parser.parse_args().out

torch.manual_seed(0)
network = entry(NETWORK).build(1, 3, False)
weights = {}
for name, tensor in load_file(
    hf_hub_download("facebook/detr-resnet-50", "model.safetensors")
).items():
    if name.startswith(PREFIX):
        part, _, rest = name.removeprefix(PREFIX).partition(".")
        weights[f"{PARTS[part]}.{rest}"] = tensor
network.backbone.load_state_dict(weights)
info = ModelInfo(NETWORK, ("untrained",), 512, (0.5,), card=Card("COCO (DETR's ResNet-50)"))
out.parent.mkdir(parents=True, exist_ok=True)
Trained(network, info, {}, []).save(out)
