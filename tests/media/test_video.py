from fractions import Fraction

import av
import numpy as np
import pytest
from av.video.reformatter import ColorRange, Colorspace

from keelsight.core.errors import InputError
from keelsight.media.sources import read_frames
from keelsight.media.video import read_video
from tests.helpers import blob_picture, write_video

PICTURE = blob_picture([("red", (16, 16, 48, 48))], (128, 96))
NOISE = list(np.random.default_rng(0).integers(256, size=(30, 48, 64, 3), dtype=np.uint8))


def assert_alike(pixels, expected):
    assert pixels.shape == expected.shape
    assert np.abs(pixels.astype(int) - expected).mean() < 3


def test_frames_carry_their_own_times(tmp_path):
    path = write_video(tmp_path / "a:b.mkv", [PICTURE] * 4, times=[5, 5.1, 5.5, 7])
    frames = list(read_video(path))
    assert [(f.index, f.time) for f in frames] == [(0, 0), (1, 0.1), (2, 0.5), (3, 2)]


def test_time_keeps_rising_across_joined_recordings(tmp_path):
    path = write_video(tmp_path / "a.ts", [PICTURE] * 5)
    path.write_bytes(path.read_bytes() * 2)
    times = [frame.time for frame in read_frames(path, on_error=print)]
    assert times == pytest.approx(np.arange(10) / 10)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", [0, 1, 2, 3])
def test_a_rotation_tag_is_applied(tmp_path, turns, mirrored):
    def tag(stream):
        stream.set_display_rotation(90 * turns, hflip=mirrored)

    [frame] = read_video(write_video(tmp_path / "a.mp4", [PICTURE], prepare=tag))
    expected = np.rot90(PICTURE, turns)[:, :: -1 if mirrored else 1]
    assert frame.size == expected.shape[1::-1]
    assert_alike(frame.image, expected)
    assert_alike(frame.scaled(frame.size[0] // 2, frame.size[1] // 2), expected[::2, ::2])


def test_wide_pixels_are_made_square(tmp_path):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    [frame] = read_video(write_video(tmp_path / "a.mp4", [PICTURE], prepare=widen))
    assert_alike(frame.image, PICTURE.repeat(2, axis=1))


@pytest.mark.parametrize("layout", ["yuv420p", "yuv422p", "yuv420p10le"])
@pytest.mark.parametrize("colour_range", [ColorRange.MPEG, ColorRange.JPEG])
@pytest.mark.parametrize(("matrix", "tag"), [(Colorspace.ITU601, 6), (Colorspace.ITU709, 1)])
def test_colours_follow_the_files_matrix_and_range(tmp_path, matrix, tag, colour_range, layout):
    colour = np.full((96, 128, 3), (220, 110, 30), np.uint8)
    with av.open(tmp_path / "a.mkv", "w") as container:
        stream = container.add_stream("ffv1", 10, width=128, height=96, pix_fmt=layout)
        stream.codec_context.colorspace, stream.codec_context.color_range = tag, colour_range
        picture = av.VideoFrame.from_ndarray(colour, "rgb24").reformat(
            format=layout, dst_colorspace=matrix, dst_color_range=colour_range
        )
        container.mux([*stream.encode(picture), *stream.encode()])
    [frame] = read_video(tmp_path / "a.mkv")
    assert_alike(frame.image, colour)
    assert_alike(frame.scaled(40, 30), colour[:30, :40])


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi", ".ts", ".h264", ".mov", ".flv"])
def test_a_whole_file_is_read_without_complaint(tmp_path, suffix):
    assert len(list(read_video(write_video(tmp_path / f"a{suffix}", NOISE)))) == len(NOISE)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi"])
def test_a_cut_off_file_gives_its_frames_and_then_says_so(tmp_path, suffix):
    options = {"movflags": "faststart"} if suffix == ".mp4" else None
    path = write_video(tmp_path / f"a{suffix}", NOISE, options=options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    errors = []
    assert 10 < len(list(read_frames(path, errors.append))) < 20
    assert len(errors) == 1 and str(errors[0]).startswith(f"{path}: cut off")


@pytest.mark.parametrize("content", [b"", b"no video here" * 99])
def test_other_files_are_refused(tmp_path, content):
    (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(InputError, match=r"a\.mp4: .*video"):
        list(read_video(tmp_path / "a.mp4"))
