from keelsight.scoring.scores import score
from tests.scoring.scenes import CLASSES, found, random_scenes, sample, square


def test_each_kind_of_mistake_is_told_apart():
    labels = sample([square(i) for i in range(6)])
    rows = [
        (square(0), 0.9, 0),
        (square(0), 0.8, 0),  # duplicate
        (square(1), 0.9, 1),  # wrong class
        (square(2, side=20), 0.9, 0),  # badly placed
        (square(3, side=20), 0.9, 2),  # both
        (square(4), 0.1, 0),  # under the threshold
        (square(9), 0.9, 0),  # background
    ]
    mistakes = score([labels], CLASSES, [found(*zip(*rows, strict=True))]).mistakes
    assert mistakes.kinds() == {
        "false_alarms": {
            "duplicate": 1,
            "wrong_class": 1,
            "badly_placed": 1,
            "wrong_class_and_place": 1,
            "background": 1,
        },
        "misses": {"wrong_class": 1, "low_confidence": 1, "badly_placed": 1, "unseen": 2},
    }
    assert mistakes.confusion.tolist() == [[1, 1, 0, 4], [0] * 4, [0] * 4, [3, 0, 1, 0]]


def test_misses_are_counted_by_class_and_size_at_each_threshold():
    boxes = [square(0, 10), square(1, 50), square(2, 100), square(3, 100)]
    labels, result = sample(boxes, [0, 0, 0, 1]), found(boxes, [0.2, 0.5, 0.9, 0.2], [0, 0, 0, 1])
    scores = score([labels, sample()], CLASSES, [result, found([square(0)])], [0.5, 0.1, 0.5])
    boat, buoy, _ = scores.as_dict()["classes"].values()
    assert [(s["missed"], s["boxes"]) for s in boat["sizes"].values()] == [(1, 1), (0, 1), (0, 1)]
    assert boat["false_alarms_per_image"] == 0.5
    assert (buoy["missed"], buoy["boxes"]) == (0, 1)


def test_every_view_of_the_mistakes_adds_up():
    samples, results = random_scenes(3, difficult=True)
    scores = score(samples, CLASSES, results)
    figures, confusion = scores.as_dict(), scores.mistakes.confusion
    assert sum(figures["errors"]["misses"].values()) == figures["missed"] > 0
    assert sum(figures["errors"]["false_alarms"].values()) == figures["false_alarms"] > 0
    for i, one in enumerate(figures["classes"].values()):
        assert confusion[i].sum() == one["boxes"] == confusion[i, i] + one["missed"]
        assert confusion[:, i].sum() - confusion[i, i] == one["false_alarms"]
