import pytest
import torch

import keelsight
from keelsight.nets.keel import Keel
from tests.helpers import blob_picture

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def test_a_short_run_in_mixed_precision_gives_a_model_for_the_cpu(blobs, tmp_path, monkeypatch):
    if not torch.cuda.is_bf16_supported(including_emulation=False):
        pytest.skip("needs a GPU with bfloat16")
    steps, forward = set(), Keel.forward

    def watched(network, images):
        if network.training and torch.is_grad_enabled():
            steps.add((images.device.type, torch.is_autocast_enabled("cuda")))
        return forward(network, images)

    monkeypatch.setattr(Keel, "forward", watched)
    detector = keelsight.load(keelsight.train(blobs, tmp_path / "run", size=96, epochs=120))
    assert steps == {("cuda", True)}
    assert detector.info.card.scores["ap"] > 0.5
    found = detector(blob_picture([("green", (50, 20, 74, 44))], (96, 64)))
    assert found.labels[0] == "green"
    assert found.boxes[0] == pytest.approx([50, 20, 74, 44], abs=4)
