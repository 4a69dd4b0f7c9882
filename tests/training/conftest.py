import pytest

import keelsight
from tests.training.sets import blob_set


@pytest.fixture(scope="session")
def blobs(tmp_path_factory):
    return blob_set(tmp_path_factory.mktemp("blobs"))


@pytest.fixture(scope="session")
def finished(blobs, tmp_path_factory):
    """A finished run, which tests copy before they change it."""
    run = tmp_path_factory.mktemp("finished") / "run"
    keelsight.train(blobs, run, size=96, epochs=120)
    return run
