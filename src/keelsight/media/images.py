"""Picture files. Training, scoring and detection all decode through here."""

import io
import math
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
from PIL import ExifTags, Image, PngImagePlugin, UnidentifiedImageError

from keelsight.core.errors import InputError, UsageError
from keelsight.core.files import replacing
from keelsight.media.frame import ArrayFrame, Frame, resize

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm", ".avif"}
)
MAX_PIXELS = 170_000_000
_HEAD_BYTES = 2048
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM", "GIF", "AVIF")

# MAX_PIXELS is the limit; Pillow would already warn at half of it.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def is_image(path: Path) -> bool:
    """Whether the name is a picture's. Hidden files, such as macOS's ``._a.jpg``, are not."""
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")


class ImageFrame(Frame):
    """A picture file, or its bytes. Using a bad one raises ``InputError``."""

    def __init__(self, file: Path | bytes, source: str | None = None) -> None:
        super().__init__(source or (str(file) if isinstance(file, Path) else "picture"))
        self._file = file
        self.is_file = isinstance(file, Path)  # an upload's name must not be looked up

    @property
    def size(self) -> tuple[int, int]:
        width, height = self._header[1]
        return (height, width) if self.orientation > 4 else (width, height)

    @property
    def orientation(self) -> int:
        """The EXIF orientation that decoding applies: 1 is none, 5 to 8 swap the sides."""
        return self._header[2]

    def scaled(self, width: int, height: int) -> np.ndarray:
        if self.orientation > 4:
            width, height = height, width
        return upright(resize(self._decode(width, height), width, height), self.orientation)

    @cached_property
    def _header(self) -> tuple[bool, tuple[int, int], int]:
        if size := self._untagged_jpeg_size():
            return True, size, 1
        with self._opened() as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            plain_jpeg = image.format in ("JPEG", "MPO") and image.mode in ("RGB", "L")
            # Pillow turns a TIFF itself, and decodes a whole PNG to look for a late EXIF block.
            tagged = image.format != "TIFF" and "exif" in image.info
            return plain_jpeg, image.size, _orientation(image) if tagged else 1

    def _untagged_jpeg_size(self) -> tuple[int, int] | None:
        """A camera's usual frame, which Pillow would take a twentieth of a detection to open."""
        try:
            if isinstance(self._file, bytes):
                head = self._file[:_HEAD_BYTES]
            else:
                with self._file.open("rb", buffering=0) as file:
                    head = file.read(_HEAD_BYTES)
            if not head.startswith(b"\xff\xd8") or b"Exif" in head:
                return None
            height, width, colours, _ = simplejpeg.decode_jpeg_header(head)
        except (ValueError, KeyError, OSError):
            return None
        usual = colours in ("YCbCr", "Gray") and 0 < width * height <= MAX_PIXELS
        return (width, height) if usual else None

    def _decode(self, width: int, height: int) -> np.ndarray:
        plain_jpeg, (full_width, full_height), _ = self._header
        if plain_jpeg:
            # Only the powers of two have SIMD code in libjpeg-turbo.
            room = min(full_width / width, full_height / height)
            shrink = next((factor for factor in (8, 4, 2) if factor <= room), 1)
            try:
                return simplejpeg.decode_jpeg(
                    self._file if isinstance(self._file, bytes) else self._file.read_bytes(),
                    min_width=math.ceil(full_width / shrink) if shrink > 1 else 0,
                    min_height=math.ceil(full_height / shrink) if shrink > 1 else 0,
                )
            except (ValueError, OSError):
                pass  # Pillow accepts the harmless stray bytes that webcams write, and no more.
        with self._opened() as image:
            return _pixels(image)

    @contextmanager
    def _opened(self) -> Iterator[Image.Image]:
        file = io.BytesIO(self._file) if isinstance(self._file, bytes) else self._file
        try:
            with Image.open(file, formats=_FORMATS) as image:
                yield image
        except Image.DecompressionBombError:
            raise InputError(f"{self.source}: over the limit of {MAX_PIXELS:,} pixels") from None
        except UnidentifiedImageError:
            raise InputError(f"{self.source}: not a picture in a format that can be read") from None
        except (OSError, ValueError, SyntaxError) as error:
            cause = getattr(error, "strerror", None) or f"cut off or damaged ({error})"
            raise InputError(f"{self.source}: {cause}") from None


def write_picture(path: Path, rgb: np.ndarray, comment: str) -> None:
    """Save a PNG or JPEG, by the suffix. ``comment`` is all the metadata that it holds."""
    text = PngImagePlugin.PngInfo()
    text.add_text("Comment", comment)
    encoded = io.BytesIO()
    if path.suffix == ".png":
        Image.fromarray(rgb).save(encoded, "PNG", pnginfo=text, compress_level=1)
    else:
        Image.fromarray(rgb).save(encoded, "JPEG", comment=comment, quality=90, subsampling=0)
    with replacing(path) as partial:
        partial.write_bytes(encoded.getbuffer())


def as_frame(picture: str | os.PathLike[str] | bytes | np.ndarray | Image.Image | Frame) -> Frame:
    """One picture, in any form that a caller may hold it."""
    if isinstance(picture, Frame):
        return picture
    if isinstance(picture, bytes):
        return ImageFrame(picture)
    if isinstance(picture, str | os.PathLike):
        return ImageFrame(Path(picture))
    if isinstance(picture, Image.Image):
        return ArrayFrame(from_pil(picture))
    if not isinstance(picture, np.ndarray):
        raise UsageError(f"a picture is a path, array or PIL image, not {type(picture).__name__}")
    if picture.ndim < 2 or picture.shape[2:] not in ((), (1,), (3,), (4,)) or picture.size == 0:
        raise UsageError(f"a picture's shape is (height, width, 3), not {picture.shape}")
    return ArrayFrame(to_rgb(picture))


def from_pil(image: Image.Image) -> np.ndarray:
    """A PIL image as RGB bytes, the right way up."""
    pixels = _pixels(image)
    return upright(pixels, _orientation(image))


def to_rgb(pixels: np.ndarray) -> np.ndarray:
    """Grey, RGB or RGBA values of any depth, as RGB bytes. What is transparent turns white."""
    if pixels.dtype != np.uint8:
        pixels = _to_bytes(pixels)
    if pixels.ndim == 2 or pixels.shape[2] == 1:
        return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
    if pixels.shape[2] == 4:
        white = Image.new("RGBA", pixels.shape[1::-1], "white")
        return np.asarray(Image.alpha_composite(white, Image.fromarray(pixels)).convert("RGB"))
    return pixels


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Apply an EXIF orientation."""
    if orientation > 4:
        pixels = cv2.transpose(pixels)
    flip = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}.get(orientation)
    return pixels if flip is None else cv2.flip(pixels, flip)


def _orientation(image: Image.Image) -> int:
    tag = image.getexif().get(ExifTags.Base.Orientation, 1)
    return tag if tag in range(1, 9) else 1


def _pixels(image: Image.Image) -> np.ndarray:
    if not image.mode.startswith(("I", "F")) and image.mode not in ("RGB", "L"):
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    return to_rgb(np.asarray(image))


def _to_bytes(pixels: np.ndarray) -> np.ndarray:
    values = np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0)
    low, high = float(values.min()), float(values.max())
    if low >= 0 and high <= 1 and pixels.dtype.kind in "fb":
        low, high = 0, 1
    elif low >= 0 and high <= 255 and pixels.dtype.itemsize > 2:
        low, high = 0, 255
    # Thermal and 12-bit cameras fill a narrow band of the 16 bits: that band is stretched.
    elif low >= 0 and high <= 65535 and high - low >= 16384:
        low, high = 0, 65535
    return ((values - low) * (255 / max(high - low, 1e-9))).round().astype(np.uint8)
