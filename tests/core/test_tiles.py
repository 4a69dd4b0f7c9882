import numpy as np
import pytest

from keelsight.core.boxes import areas, sides
from keelsight.core.detections import Detections
from keelsight.core.tiles import OVERLAP, join_tiles, tile_grid

TILES = tile_grid(1000, 600, 400)  # columns start at 0, 300 and 600; rows at 0 and 200


def seen(objects, view=(0, 0, 1000, 600), class_id=0, score=0.8):
    """What a perfect detector reports in a view, in that view's pixels."""
    x1, y1, x2, y2 = view
    boxes = np.array(objects, np.float32).reshape(-1, 4).clip([x1, y1] * 2, [x2, y2] * 2)
    boxes = (boxes[areas(boxes) > 0] - [x1, y1] * 2).astype(np.float32)
    count = len(boxes)
    return Detections(boxes, np.full(count, score), np.full(count, class_id), ("ship", "ferry"))


def joined(objects, in_whole):
    found = join_tiles(seen(in_whole), TILES, [seen(objects, tile) for tile in TILES])
    return sorted(found.boxes.tolist())


@pytest.mark.parametrize(("width", "height"), [(1000, 600), (401, 400), (5000, 90), (721, 1041)])
def test_tiles_are_alike_cover_the_picture_and_overlap(width, height):
    tiles = tile_grid(width, height, 400)
    assert (sides(tiles) == [min(width, 400), min(height, 400)]).all()
    assert [*tiles[0, :2], *tiles[-1, 2:]] == [0, 0, width, height]
    for axis in (0, 1):
        assert (np.diff(np.unique(tiles[:, axis])) <= 400 * (1 - OVERLAP)).all()


@pytest.mark.parametrize("whole_view_sees_the_ship", [True, False])
def test_a_boat_anywhere_before_a_cut_ship_gives_two_boxes(whole_view_sees_the_ship):
    ship = [120, 150, 880, 450]
    for x in range(125, 840, 19):
        for y in (180, 300, 385):
            boat = [x, y, x + 40, y + 25]
            assert joined([ship, boat], [ship] * whole_view_sees_the_ship) == [ship, boat]


def test_neighbours_across_a_seam_stay_apart():
    boats = [[200, 50, 345, 90], [350, 50, 520, 90], [200, 95, 520, 130]]
    assert joined(boats, []) == joined(boats, boats) == sorted(boats)


def test_a_piece_taken_for_another_class_gives_way():
    ship = [[120, 50, 880, 150]]
    pieces = [seen(ship, tile, class_id=1) for tile in TILES]
    assert join_tiles(seen(ship), TILES, pieces).labels == ["ship"]


def test_a_doubtful_whole_view_does_not_shape_the_box():
    ship = [[120, 50, 880, 150]]
    doubtful = seen([[60, 40, 900, 170]], score=0.01)
    found = join_tiles(doubtful, TILES, [seen(ship, tile) for tile in TILES])
    assert (found.boxes.tolist(), found.scores.tolist()) == (ship, [0.8])


def test_nothing_joins_to_nothing():
    assert joined([], []) == []
