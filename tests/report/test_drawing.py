import numpy as np
import pytest

from keelsight.report.drawing import captions, class_colour, draw_detections, draw_text
from tests.scoring.scenes import found


def blank():
    return np.zeros((120, 240, 3), np.uint8)


def test_boxes_are_drawn_on_a_copy_in_their_class_colour():
    picture = blank()
    picture.flags.writeable = False
    drawn = draw_detections(picture, found([[20, 40, 100, 90]], class_ids=[1]))
    assert tuple(drawn[90, 60]) == class_colour(1)
    assert not drawn[45:85, 25:95].any()
    assert not draw_detections(picture, found()).any()


def test_a_tag_never_covers_an_earlier_one():
    boxes = [[20, 40, 100, 90], [24, 42, 104, 92], [28, 44, 108, 94]]
    alone, crowded = (
        draw_detections(blank(), found(boxes[:count], class_ids=range(count))) for count in (1, 3)
    )
    assert (crowded[:40] == alone[:40]).all()
    assert tuple(crowded[107, 25]) == class_colour(1)


def test_a_tag_never_covers_a_small_object():
    drawn = draw_detections(blank(), found([[20, 40, 100, 90], [40, 27, 48, 37]], class_ids=[0, 1]))
    assert tuple(drawn[32, 40]) == class_colour(1)


def test_captions_show_track_and_range_where_known():
    result = found([[0, 0, 9, 9]] * 2).with_columns(
        track=np.array([7, np.nan]), range_m=np.array([np.nan, 12.34])
    )
    assert captions(result) == ["#7 boat 0.90", "boat 0.90  12.3 m"]


@pytest.mark.parametrize(
    "letters", ["渔船", "선박", "ボト", "βρ", "лд", "ềộ", "กข", "कख", "אב", "ŁŒ"]
)
def test_letters_of_any_script_get_their_own_shapes(letters):
    shapes = set()
    for letter in letters + "?":
        picture = blank()
        draw_text(picture, letter, (0, 0))
        shapes.add(picture.tobytes())
    assert len(shapes) == 3


@pytest.mark.parametrize("text", ["boat", "two\nlines\0", "bad byte \udcff", ""])
@pytest.mark.parametrize("corner", [(-50, -50), (239, 119)])
def test_a_tag_stays_inside_the_picture(text, corner):
    left, top, right, bottom = draw_text(blank(), text, corner)
    assert 0 <= left < right <= 240
    assert 0 <= top < bottom <= 120
