"""Text for a person to read."""

from datetime import UTC, datetime


def printable(text: str) -> str:
    """One line in which nothing from a file's name or content can steer a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def iso_time(unix_time: float) -> str:
    return datetime.fromtimestamp(round(unix_time, 3), UTC).isoformat(timespec="milliseconds")
