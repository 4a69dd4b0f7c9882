import numpy as np
import onnxruntime
import pytest

from keelsight.runtime.detector import load
from tests.helpers import blob_model, blob_picture

CUDA = "CUDAExecutionProvider"
has_provider = CUDA in onnxruntime.get_available_providers()


@pytest.fixture
def detect(cli, tmp_path):
    blob_picture(path=tmp_path / "a.png")
    model = blob_model(tmp_path / "m.onnx")
    return lambda: cli("detect", tmp_path / "a.png", "--model", model, "--json", "--engine", "cuda")


def test_without_the_provider_cuda_is_refused_in_one_line(detect, monkeypatch):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CPUExecutionProvider"])
    result = detect()
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert "onnxruntime-gpu" in result.err


@pytest.mark.skipif(has_provider, reason="needs an ONNX Runtime whose CUDA cannot start")
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_provider_that_does_not_start_is_not_replaced_by_the_cpu(detect, monkeypatch):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CUDA])
    result = detect()
    assert (result.status, result.out) == (1, "")
    assert "CUDA did not start" in result.err


def test_the_gpu_finds_what_the_cpu_does(tmp_path):
    if not has_provider or not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a GPU and onnxruntime-gpu")
    model = blob_model(tmp_path / "m.onnx")
    blobs = ("red", (16, 16, 48, 48)), ("green", (56, 60, 90, 88))
    pictures = [blob_picture(blobs, size) for size in ((128, 96), (96, 128), (256, 100))] * 3
    gpu, cpu = load(model, engine="cuda"), load(model, engine="onnxruntime")
    for picture, (_, streamed) in zip(pictures, gpu.stream(pictures), strict=True):
        wanted = cpu(picture)
        for found in (streamed, gpu(picture)):
            assert sorted(found.labels) == ["green", "red"]
            ours, theirs = found[found.class_ids.argsort()], wanted[wanted.class_ids.argsort()]
            np.testing.assert_allclose(ours.boxes, theirs.boxes, atol=0.05)
            np.testing.assert_allclose(ours.scores, theirs.scores, atol=1e-4)
