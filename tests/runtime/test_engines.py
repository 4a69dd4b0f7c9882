import os

import numpy as np
import pytest

from keelsight.runtime import compiled_cache, engines
from keelsight.runtime.compiled_cache import cache_path, read_entry, write_entry
from keelsight.runtime.detector import load
from keelsight.runtime.model_file import read_model
from tests.helpers import blob_model, blob_picture

needs_openvino = pytest.mark.skipif(
    "openvino" not in engines.installed_engines(), reason="needs OpenVINO"
)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KEELSIGHT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@needs_openvino
def test_openvino_matches_onnx_runtime_in_full_precision_at_every_shape(tmp_path, monkeypatch):
    monkeypatch.setattr(engines, "_CALLS_THAT_REPAY_COMPILING", 2)
    file = read_model(blob_model(tmp_path / "m.onnx"))
    openvino, reference = engines.OpenVinoEngine(file), engines.OnnxRuntimeEngine(file)
    random = np.random.default_rng(0)
    for height in (64, 32, 96, 32, 32, 64, 32):
        image = 2 * random.integers(128, size=(1, height, 64, 3), dtype=np.uint8)
        np.testing.assert_allclose(openvino(image)[1], reference(image)[1], atol=1e-5)
    assert set(openvino._models) == {(1, 64, 64, 3), None, (1, 32, 64, 3)}


@needs_openvino
def test_a_compiled_model_is_reused_only_while_it_is_whole_and_current(tmp_path, cache):
    path = blob_model(tmp_path / "m.onnx")
    expected = load(path)(blob_picture()).records()
    [entry] = cache.iterdir()
    written = entry.stat().st_ino
    assert load(path)(blob_picture()).records() == expected
    assert entry.stat().st_ino == written

    entry.write_bytes(entry.read_bytes()[:-99])
    assert load(path)(blob_picture()).records() == expected
    assert entry.stat().st_ino != written

    blob_model(path, classes=("only",))
    assert load(path)(blob_picture()).labels == ["only"]


@needs_openvino
def test_the_cores_can_share_a_model_too_large_to_copy(tmp_path, cache, monkeypatch):
    monkeypatch.setattr(engines, "_LARGEST_COPIED", 0)
    stream = load(blob_model(tmp_path / "m.onnx")).stream([blob_picture()] * 8)
    assert [found.labels for _, found in stream] == [["red"]] * 8
    assert not cache.exists()


def test_detection_works_where_the_cache_cannot_be_written(tmp_path, cache):
    cache.write_text("a file in the folder's place")
    assert load(blob_model(tmp_path / "m.onnx"))(blob_picture()).labels == ["red"]


def test_the_cache_drops_what_was_used_longest_ago(cache, monkeypatch):
    monkeypatch.setattr(compiled_cache, "MAX_BYTES", 250)
    old, used, new = (cache_path(name) for name in ("old", "used", "new"))
    for age, path in enumerate((old, used)):
        write_entry(path, bytes(100))
        os.utime(path, (100 - age, 100 - age))
    assert read_entry(used) == bytes(100)
    write_entry(new, bytes(100))
    assert set(cache.iterdir()) == {used, new}
