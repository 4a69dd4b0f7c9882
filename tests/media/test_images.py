import io

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from keelsight.core.errors import InputError
from keelsight.media import images
from keelsight.media.images import ImageFrame
from tests.helpers import blob_picture

PICTURE = Image.fromarray(blob_picture([("red", (0, 0, 48, 32))], (128, 96)))


def saved(image, format="JPEG", **options):
    file = io.BytesIO()
    image.save(file, format, quality=95, **options)
    return file.getvalue()


def assert_alike(pixels, image):
    expected = np.asarray(image.convert("RGB"))
    assert pixels.shape == expected.shape
    assert np.abs(pixels.astype(int) - expected).mean() < 4


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
def test_a_picture_is_turned_as_a_viewer_turns_it(format, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    content = saved(PICTURE, format, exif=exif)
    shown, frame = ImageOps.exif_transpose(Image.open(io.BytesIO(content))), ImageFrame(content)
    assert frame.size == shown.size
    assert_alike(frame.scaled(shown.width // 2, shown.height // 2), shown.reduce(2))


def test_an_orientation_that_comes_late_in_the_header_is_found():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    content = saved(PICTURE, exif=exif)
    comment = b"\xff\xfe" + (5002).to_bytes(2) + bytes(5000)
    assert ImageFrame(content[:2] + comment + content[2:]).size == (96, 128)


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("progressive", [False, True])
def test_each_kind_of_jpeg_decodes(tmp_path, mode, progressive):
    image = PICTURE.convert(mode)
    (tmp_path / "a.jpg").write_bytes(saved(image, progressive=progressive))
    assert_alike(ImageFrame(tmp_path / "a.jpg").image, image)


def test_sixteen_bit_grey_keeps_its_shades():
    ramp = np.tile(np.linspace(0, 65535, 64).astype(np.uint16), (8, 1))
    pixels = ImageFrame(saved(Image.fromarray(ramp), "PNG")).image
    assert np.abs(pixels[0, :, 0] - ramp[0] / 257).max() <= 1


@pytest.mark.parametrize("kept", [0, 10, 300, -40])
def test_a_cut_off_jpeg_is_refused_by_name(kept):
    with pytest.raises(InputError, match=r"^a\.jpg: "):
        ImageFrame(saved(PICTURE)[:kept], "a.jpg").scaled(64, 48)


def test_too_many_pixels_are_refused_before_decoding(monkeypatch):
    monkeypatch.setattr(images, "MAX_PIXELS", 1000)
    with pytest.raises(InputError, match="over the limit"):
        _ = ImageFrame(saved(PICTURE)).size
