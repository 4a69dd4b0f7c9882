"""Geometry that is stored with a picture: keelsight's ``NAME.sonar``, or UATD-style XML."""

import json
import shutil
from dataclasses import asdict, fields
from pathlib import Path
from typing import NamedTuple

from keelsight.core.errors import InputError
from keelsight.core.files import check_version
from keelsight.sonar.geometry import Fan, Geometry, Polar, even_bearings

FORMAT_VERSION = 1
SUFFIX = ".sonar"  # JSON, under a name that labelling tools do not take for labels
_SHAPES: dict[str, type[Geometry]] = {Fan.kind: Fan, Polar.kind: Polar}


class Stored(NamedTuple):
    """``righted`` says that the picture is already corrected for an upside-down head."""

    geometry: Geometry
    righted: bool = False


def write_geometry(picture: Path, stored: Stored, **facts: object) -> None:
    """Write the file beside a picture. ``facts``, such as the ping's time, are for people."""
    content = {
        "format": FORMAT_VERSION,
        "kind": stored.geometry.kind,
        "righted": stored.righted,
        **facts,
        **asdict(stored.geometry),
    }
    picture.with_suffix(SUFFIX).write_text(json.dumps(content) + "\n", encoding="utf-8")


def read_geometry(picture: Path, size: tuple[int, int]) -> Stored | None:
    """What the files that go with a picture of that size say about it, if anything."""
    own = picture.with_suffix(SUFFIX)
    if own.is_file():
        return _read_own(own, size)
    name = f"{picture.stem}.xml"
    folder = picture.absolute().parent
    for xml in (folder / name, *(folder.parent / f / name for f in ("annotations", "Annotations"))):
        if xml.is_file():
            return _read_uatd(xml, size)
    return None


def copy_geometry(picture: Path, size: tuple[int, int], copy: Path) -> None:
    """Let a copy of a picture keep its geometry, whatever format its labels take."""
    if picture.with_suffix(SUFFIX).is_file():
        shutil.copyfile(picture.with_suffix(SUFFIX), copy.with_suffix(SUFFIX))
    elif stored := read_geometry(picture, size):
        write_geometry(copy, stored)


def _read_own(path: Path, size: tuple[int, int]) -> Stored:
    try:
        content = json.loads(path.read_bytes())
        check_version(path, "geometry", content["format"], FORMAT_VERSION)
        shape = _SHAPES[content["kind"]]
        values = {field.name: content[field.name] for field in fields(shape)}
        values |= {name: tuple(value) for name, value in values.items() if isinstance(value, list)}
        geometry = shape(**values)
        width, height = geometry.size
        if abs(size[0] / width - size[1] / height) > 2 / min(width, height):
            raise InputError(
                f"{path}: describes a picture of {width}x{height}, not {size[0]}x{size[1]}; "
                "delete it if the picture was cropped or stretched"
            )
        return Stored(geometry.resized(*size), bool(content["righted"]))
    except (ValueError, TypeError, LookupError, ArithmeticError) as error:
        raise InputError(f"{path}: not a usable geometry file ({error})") from None


def _read_uatd(path: Path, size: tuple[int, int]) -> Stored | None:
    from lxml import etree

    content = path.read_bytes().lstrip()
    try:
        block = etree.fromstring(content, etree.XMLParser(resolve_entities=False)).find("sonar")
    except etree.XMLSyntaxError as error:
        if b"<sonar" not in content:
            return None  # a broken label file is no fault of the picture
        raise InputError(f"{path}: not well-formed XML ({error.msg})") from None
    if block is None:
        return None
    texts = [block.findtext(name, "").strip() for name in ("range", "azimuth")]
    try:
        range_m, azimuth = map(float, texts)
        bearings = even_bearings(azimuth, size[0])
        return Stored(Polar(size=size, range_max_m=range_m, bearings=bearings, samples=size[1]))
    except ValueError:
        raise InputError(
            f"{path}: <sonar> needs a <range> in metres and an <azimuth> of up to 180 degrees, "
            f"such as 24.5 and 120, not {texts[0]!r} and {texts[1]!r}"
        ) from None
