import base64
import math

import pytest
import simplejpeg
from lxml import html

from keelsight.report import wording
from keelsight.report.charts import ticks
from keelsight.report.gallery import COLOURS, worst_pictures
from keelsight.report.page import write_report
from keelsight.scoring.evaluation import Evaluation
from keelsight.scoring.scores import score
from tests.helpers import blob_picture
from tests.scoring.scenes import CLASSES, found, sample, square


def scores_with_pictures(folder, classes=CLASSES, name="worst.png"):
    """A picture with no mistake, one with a miss, and one with a miss and a false alarm."""
    paths = [folder / "fine.png", folder / "bad.png", folder / name]
    for path in paths:
        blob_picture([], (640, 480), path)
    box, stray = [100, 100, 200, 200], [400, 300, 500, 400]
    results = [found(boxes, classes=classes) for boxes in ([box], [], [stray])]
    return score([sample([box], path=path) for path in paths], classes, results)


def page_of(folder, scores, history=None, name="model", copies=1):
    evaluation = Evaluation(name, name, "val", scores, (name,))
    write_report(folder / "report.html", [evaluation] * copies, history)
    return html.fromstring((folder / "report.html").read_bytes())


def test_the_page_stands_alone_and_says_what_is_missed(tmp_path):
    page = page_of(tmp_path, scores_with_pictures(tmp_path))
    assert len(page.xpath("//img")) == 2
    assert all(link.startswith(("#", "data:")) for _, _, link, _ in page.iterlinks())
    assert {link[1:] for link in page.xpath("//@href")} <= set(page.xpath("//@id"))
    assert str(tmp_path) not in (tmp_path / "report.html").read_text()
    boat = page.xpath("//*[@id='misses']//tbody/tr")[1].text_content()
    assert "missed 2 of 3" in boat
    assert "21% to 94%" in boat
    assert "0.33" in boat


@pytest.mark.parametrize("copies", [1, 2])
def test_names_stay_text(tmp_path, copies):
    name = "\"'><script onload=x>{{ 7*7 }}渔船"
    scores = scores_with_pictures(tmp_path, (name, "buoy"), name.replace('"', "") + ".png")
    history = [{"epoch": 1, "minutes": 1, "losses": {name: 1.0}, "ap": 0.1}]
    page = page_of(tmp_path, scores, history, name, copies)
    assert not page.xpath("//script | //*[@onload]")
    assert name in page.xpath("//*[@id='curves']//figcaption")[0].text_content()


def test_the_worst_picture_comes_first_with_its_mistakes_drawn(tmp_path):
    worst, bad = worst_pictures(scores_with_pictures(tmp_path).mistakes, 8)
    assert (worst.name, worst.missed, worst.false_alarms, bad.name) == (
        "worst.png",
        1,
        1,
        "bad.png",
    )
    image = simplejpeg.decode_jpeg(base64.b64decode(worst.jpeg_base64))
    assert image[200, 150].tolist() == pytest.approx(COLOURS["missed"], abs=30)
    assert image[400, 450].tolist() == pytest.approx(COLOURS["false alarm"], abs=30)


def test_training_curves_skip_what_is_unknown(tmp_path):
    history = [
        {"epoch": epoch, "minutes": epoch / 2, "losses": {"box": loss}, "ap": ap}
        for epoch, loss, ap in [(1, 3.0, None), (2, math.nan, 0.1), (3, 2.0, None), (4, 1.0, 0.3)]
    ]
    page = page_of(tmp_path, scores_with_pictures(tmp_path), history)
    lines = page.xpath("//*[@id='training']//polyline/@points")
    assert [len(line.split()) for line in lines] == [3, 2]


def test_background_pictures_alone_make_a_page(tmp_path):
    page = page_of(tmp_path, score([sample()], CLASSES, [found([square(0)])]), [], copies=2)
    assert "no object is labelled" in page.text_content()


def test_a_large_confusion_matrix_keeps_the_confused_classes(tmp_path):
    classes = tuple(f"kind {i}" for i in range(40))
    boxes, class_ids = [square(i) for i in range(40)], list(range(40))
    result = found(boxes, None, [*class_ids[:-1], 38], classes)
    page = page_of(tmp_path, score([sample(boxes, class_ids)], classes, [result]))
    rows = [cell.text_content() for cell in page.xpath("//table[@class='matrix']/tbody/tr/th")]
    assert (len(rows), rows[-3:]) == (25, ["kind 38", "kind 39", "nothing"])


@pytest.mark.parametrize(("most", "last"), [(100, 100), (0, 1), (31, 40), (0.043, 0.05)])
def test_axes_end_on_a_round_number(most, last):
    assert ticks(most)[-1] == pytest.approx(last)


def test_rounding_never_hides_a_rare_mistake():
    assert [wording.percent(share) for share in (0, 0.004, 0.9996)] == ["0%", "0.4%", "99.96%"]
    assert wording.rate(1 / 5000) == "0.0002"
