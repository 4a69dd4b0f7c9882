import pytest

import keelsight
from tests.helpers import blob_model


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return blob_model(tmp_path_factory.mktemp("model") / "blobs.onnx")


@pytest.fixture(scope="session")
def detector(model):
    return keelsight.load(model)
