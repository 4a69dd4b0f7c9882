import json
from pathlib import Path

import numpy as np
import onnx
import pytest

from keelsight.core.errors import InputError
from keelsight.core.suppression import Suppression
from keelsight.runtime import model_file
from keelsight.runtime.detector import load
from keelsight.runtime.model_file import find_model, read_model
from tests.helpers import blob_model, blob_picture


def edited(tmp_path, change):
    path = blob_model(tmp_path / "m.onnx")
    model = onnx.load(path)
    change(model)
    path.write_bytes(model.SerializeToString())
    return path


def with_metadata(tmp_path, **fields):
    def change(model):
        entry = model.metadata_props[0]
        entry.value = json.dumps(json.loads(entry.value) | fields)

    return edited(tmp_path, change)


def outside_tensor():
    tensor = onnx.TensorProto(name="outside", data_type=1, dims=[1], data_location=1)
    tensor.external_data.add(key="location", value="weights.bin")
    return tensor


def test_settings_survive_the_file(tmp_path):
    rule = Suppression("soft", sigma=0.2, omega=0.01)
    info = read_model(blob_model(tmp_path / "m.onnx", ("帆船",), suppression=rule, tiled=True)).info
    assert (info.classes, info.suppression, info.tiled) == (("帆船",), rule, True)


def test_a_file_of_the_first_format_still_works():
    """Never write this file again: it stands for those that users have stored."""
    found = load(Path(__file__).with_name("format-1.onnx"))(blob_picture())
    assert found.records() == [{"class": "red", "score": 0.9, "box": [16, 16, 48, 48]}]


def test_a_data_folder_does_not_hide_the_bundled_model_of_its_name(tmp_path, monkeypatch):
    bundled = blob_model(tmp_path / "bundled" / "ships.onnx")
    monkeypatch.setattr(model_file, "BUNDLED", bundled.parent)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ships").mkdir()
    assert find_model("ships") == bundled
    with pytest.raises(InputError, match=r"boats: no such model.*\(ships\)"):
        find_model("boats")
    with pytest.raises(InputError, match=r"no model\.onnx"):
        find_model("./ships")


@pytest.mark.parametrize("content", [b"", b"hello there", b"PK\x03\x04" + bytes(99), b"\xff" * 99])
def test_other_files_are_refused(tmp_path, content):
    (tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(InputError, match=r"m\.onnx: .*not a"):
        read_model(tmp_path / "m.onnx")


def test_a_cut_off_file_is_refused_wherever_it_ends(tmp_path):
    path = blob_model(tmp_path / "m.onnx")
    content = path.read_bytes()
    for end in range(1, len(content), 97):
        path.write_bytes(content[:end])
        with pytest.raises(InputError, match=r"m\.onnx"):
            read_model(path)


@pytest.mark.parametrize("place", ["weights", "constant", "branch"])
def test_weights_in_another_file_are_refused(tmp_path, place):
    def change(model):
        make = onnx.helper
        if place == "weights":
            model.graph.initializer.append(outside_tensor())
        elif place == "constant":
            model.graph.node.append(make.make_node("Constant", [], ["k"], value=outside_tensor()))
        else:
            branch = make.make_graph([], "branch", [], [], [outside_tensor()])
            model.graph.node.append(make.make_node("If", ["lit"], ["k"], then_branch=branch))

    with pytest.raises(InputError, match="refers to other files"):
        read_model(edited(tmp_path, change))


def test_vendors_operators_are_refused(tmp_path):
    path = edited(tmp_path, lambda model: setattr(model.graph.node[0], "domain", "com.example"))
    with pytest.raises(InputError, match="not standard ONNX"):
        read_model(path)


def test_a_newer_format_is_refused_with_advice(tmp_path):
    with pytest.raises(InputError, match="upgrade keelsight"):
        read_model(with_metadata(tmp_path, format=99))


@pytest.mark.parametrize(
    "fields",
    [{"size": 10**6}, {"stride": 0}, {"thresholds": [0.5]}, {"classes": [1, 2]}, {"fit": "crop"}],
)
def test_damaged_metadata_is_refused(tmp_path, fields):
    with pytest.raises(InputError, match="metadata is damaged"):
        read_model(with_metadata(tmp_path, **fields))


@pytest.mark.parametrize("engine", ["openvino", "onnxruntime"])
def test_a_graph_that_cannot_run_stops_the_stream_with_one_line(tmp_path, engine):
    pytest.importorskip(engine)
    path = edited(tmp_path, lambda model: setattr(model.graph.node[-1], "op_type", "Unheard"))
    blob_picture(path=tmp_path / "a.png")
    with pytest.raises(InputError, match=r"^\S*m\.onnx: this model cannot be run .*$"):
        list(load(path, engine=engine).stream(tmp_path / "a.png", on_error=print))


def test_outputs_that_do_not_fit_the_classes_are_refused(tmp_path):
    path = with_metadata(tmp_path, classes=["one"], thresholds=[0.5])
    with pytest.raises(InputError, match="do not fit"):
        load(path)(np.zeros((32, 32), np.uint8))
