import cv2
import numpy as np
import pytest
from av.video.reformatter import VideoReformatter

from keelsight.media.health import Health
from keelsight.media.live import LiveFrame
from keelsight.media.video import read_video
from tests.helpers import write_video

RATE = 5
QUAY = cv2.resize(np.random.default_rng(0).uniform(40, 220, (18, 32)), (320, 180))


def picture(levels, noise, index):
    """With the running clock that cameras write on even a useless picture."""
    grain = np.random.default_rng(index).normal(0, noise, QUAY.shape)
    grey = (levels + grain).clip(0, 255).astype(np.uint8)
    return cv2.putText(grey, f"12:00:{index // RATE:02}", (4, 14), 255, cv2.FontFace("sans"), 12)[1]


def faults(pictures):
    health = Health()
    return [health.fault(sample, index / RATE) for index, sample in enumerate(pictures)]


@pytest.mark.parametrize(
    ("levels", "noise", "fault"),
    [
        (QUAY, 1, None),
        (QUAY / 4, 2, None),
        (QUAY / 20, 4, "dark"),
        (np.linspace(90, 140, 320), 3, "covered"),
        (255, 0, "covered"),
        (QUAY, 0, "frozen"),
    ],
    ids=["still", "dusk", "night", "a cloth", "glare", "frozen"],
)
def test_what_a_camera_shows(levels, noise, fault):
    assert faults(picture(levels, noise, index) for index in range(7 * RATE))[-1] == fault


def test_one_small_boat_on_a_flat_sea_is_neither_covered_nor_frozen():
    pictures = [picture(120, 0, index) for index in range(7 * RATE)]
    for index, grey in enumerate(pictures):
        grey[90:93, index : index + 5] = 200
    assert set(faults(pictures)) == {None}


def test_darkness_counts_at_once_and_a_flash_does_not_end_it():
    lit = [True, False, True, False, *[True] * 7]
    found = faults(picture(QUAY * on, 1, index) for index, on in enumerate(lit))
    assert found[:8] == [None, *["dark"] * 7] and found[-1] is None


def test_a_frozen_picture_is_known_after_being_encoded_again(tmp_path):
    def like_a_camera(stream):
        stream.codec_context.options |= {"crf": "26", "g": "25", "preset": "veryfast"}

    still = cv2.cvtColor(picture(QUAY, 3, 0), cv2.COLOR_GRAY2RGB)
    video = write_video(tmp_path / "frozen.mp4", [still] * 175, 25, prepare=like_a_camera)
    health, scaler = Health(), VideoReformatter()
    found = [
        health.fault(LiveFrame(frame, 0, 0).grey_sample(scaler), frame.time)
        for frame in read_video(video)
    ]
    assert (set(found[:120]), set(found[140:])) == ({None}, {"frozen"})
