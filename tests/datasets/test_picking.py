import numpy as np

from keelsight.core.detections import Detections
from keelsight.datasets.picking import doubt, look_of, pick, unlikeness
from keelsight.media.frame import ArrayFrame

NOTHING = np.zeros((0, 256), np.float32)


def clusters(sizes, spread, seed=0):
    random = np.random.default_rng(seed)
    owners = np.repeat(np.arange(len(sizes)), sizes)
    looks = random.normal(size=(len(sizes), 256))[owners]
    looks += spread * random.normal(size=looks.shape)
    return (looks / np.linalg.norm(looks, axis=1, keepdims=True)).astype(np.float32), owners


def test_a_long_still_view_does_not_crowd_out_brief_ones():
    looks, owners = clusters([3000, *[1] * 9], spread=0.2)
    assert sorted(owners[pick(looks, np.zeros(len(looks)), NOTHING, 10)]) == list(range(10))


def test_with_few_picks_common_views_come_before_oddities():
    looks, owners = clusters([*[1] * 40, *[30] * 5], spread=0.7)
    assert sorted(owners[pick(looks, np.zeros(len(looks)), NOTHING, 5)]) == list(range(40, 45))


def test_known_views_and_copies_are_passed_over():
    looks, owners = clusters([5, 5, 5], spread=0)
    assert sorted(owners[pick(looks, np.zeros(15), looks[:1], 10)]) == [1, 2]
    assert pick(NOTHING, np.zeros(0), looks, 3) == []


def test_noise_looks_like_noise():
    noise = np.random.default_rng(0).integers(0, 120, (2, 240, 320, 1), "u1").repeat(3, 3)
    first, second = (look_of(ArrayFrame(each)) for each in noise)
    assert unlikeness(first, second) < 0.05


def test_doubt_peaks_at_the_threshold():
    def at(*scores):
        ids = np.zeros(len(scores), int)
        found = Detections(np.zeros((len(scores), 4)), np.array(scores), ids, ("a",))
        return doubt(found, np.array([0.3]))

    assert at() == 0
    assert at(0.95) < at(0.1) < at(0.3) < at(0.3, 0.3) < at(*[0.3] * 9) <= 1
