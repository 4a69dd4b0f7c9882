import json

from keelsight.runtime.model_file import bundled_names
from keelsight.runtime.model_info import Card
from tests.helpers import blob_model


def test_lists_the_bundled_models_and_the_networks(cli):
    listed = json.loads(cli("models", "--json").out)
    assert list(listed["models"]) == bundled_names() and "keel-n" in listed["networks"]
    text = cli("models").out
    assert all(name in text for name in [*listed["models"], *listed["networks"]])


def test_shows_the_card_of_any_model_as_plain_text(cli, tmp_path):
    card = Card(data="[b]Squares\x1b[2J", terms="public domain", scores={"ap": 0.5})
    text = cli("models", blob_model(tmp_path / "m.onnx", card=card)).out
    assert "[b]Squares\\x1b[2J" in text and "public domain" in text and "ap 0.500" in text
