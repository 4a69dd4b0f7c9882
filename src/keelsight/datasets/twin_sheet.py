"""A picture of leaked pairs, for a person to judge."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw

from keelsight.datasets.checking import Leak

_MOST_PAIRS = 48
_COLUMNS = 3
_SIDE, _CAPTION, _GAP = 240, 22, 24


def write_twin_sheet(leaks: Sequence[Leak], path: Path) -> None:
    """Pairs from the closest to the least alike, numbered as in the check's list."""
    count = min(len(leaks), _MOST_PAIRS)
    tallest = max(each.height / each.width for leak in leaks for each in (leak.sample, leak.twin))
    width, height = 2 * _SIDE + _GAP, round(_SIDE * min(tallest, 1)) + _CAPTION + _GAP // 2
    sheet = Image.new(
        "RGB", (min(count, _COLUMNS) * width, -(-count // _COLUMNS) * height), "white"
    )
    pen = ImageDraw.Draw(sheet)
    for cell in range(count):
        index = round(cell * (len(leaks) - 1) / max(count - 1, 1))
        leak, left, top = leaks[index], cell % _COLUMNS * width, cell // _COLUMNS * height
        caption = f"{index + 1}: {leak.split} and {leak.twin_split}, likeness {leak.likeness:.2f}"
        pen.text((left + 2, top + 3), caption, "black", font_size=14)
        for sample in (leak.sample, leak.twin):
            scale = (_SIDE - 2) / max(sample.width, sample.height)
            size = max(round(sample.width * scale), 1), max(round(sample.height * scale), 1)
            sheet.paste(Image.fromarray(sample.frame().scaled(*size)), (left, top + _CAPTION))
            left += size[0] + 2
    sheet.save(path)
