"""Columns of text for the terminal."""

from collections.abc import Iterable, Sequence

from keelsight.core.text import printable


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> None:
    """Columns after the first ``left`` are aligned to the right. No rows print nothing."""
    from rich.cells import cell_len

    lines = [list(map(_text, row)) for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines if len(lines) > 1 else []:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = [
            cell + gap if place < left else gap + cell
            for place, (cell, gap) in enumerate(zip(line, gaps, strict=True))
        ]
        print("  ".join(cells).rstrip())


def _text(cell: object) -> str:
    return f"{cell:,}" if isinstance(cell, int) else printable(str(cell))
