"""Label files to text, numbers and trees, within stated limits."""

import json
import math
from pathlib import Path
from typing import Any

from keelsight.datasets.notes import LabelError

MAX_YAML_BYTES = 1 << 20
MAX_TEXT_BYTES = 64 << 20
MAX_XML_BYTES = 256 << 20
MAX_JSON_BYTES = 1 << 30
MAX_YAML_ALIASES = 100
MAX_YAML_DEPTH = 50


def head(path: Path) -> bytes:
    """Enough of a file to tell its format, in any encoding that extends ASCII."""
    with path.open("rb") as file:
        return file.read(16384).replace(b"\0", b"")


def read_lines(path: Path) -> list[tuple[str, str]]:
    """The place and the text of each line that is not blank."""
    try:
        text = _read(path, MAX_TEXT_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise LabelError("not UTF-8 text; save it as UTF-8") from None
    lines = enumerate(map(str.strip, text.splitlines()), 1)
    return [(f"line {count}", line) for count, line in lines if line]


def read_json(path: Path) -> Any:
    try:
        return json.loads(_read(path, MAX_JSON_BYTES))
    except json.JSONDecodeError as error:
        raise LabelError(f"not valid JSON ({error.msg})", f"line {error.lineno}") from None
    except UnicodeDecodeError:
        raise LabelError("not UTF-8 text; save it as UTF-8") from None
    except (RecursionError, ValueError):
        raise LabelError("JSON nested too deeply, or with an endless number") from None


def read_xml(path: Path) -> Any:
    """The root element, with tags in lower case and without namespaces."""
    from lxml import etree

    content = _read(path, MAX_XML_BYTES)
    if b"<!ENTITY" in content:
        raise LabelError("declares XML entities, and the limit is none")
    parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
    try:
        root = etree.fromstring(content.lstrip(), parser)
    except etree.XMLSyntaxError as error:
        cause = error.msg.rsplit(", line ", 1)[0].strip()
        raise LabelError(f"not valid XML ({cause})", f"line {error.lineno}") from None
    for element in root.iter("*"):
        tag = element.tag
        if not tag.islower() or tag[0] == "{":
            element.tag = tag.rpartition("}")[2].lower()
    return root


def read_yaml(path: Path) -> Any:
    """Every value stays text, so that classes named ``no`` or ``007`` keep their names."""
    import yaml

    content = _read(path, MAX_YAML_BYTES)
    aliases = depth = 0
    try:
        for event in yaml.parse(content, yaml.BaseLoader):
            aliases += isinstance(event, yaml.AliasEvent)
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if aliases > MAX_YAML_ALIASES or depth > MAX_YAML_DEPTH:
                limits = f"{MAX_YAML_ALIASES} YAML aliases or {MAX_YAML_DEPTH} levels"
                raise LabelError(f"over the limit of {limits}")
        return yaml.load(content, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        place = f"line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise LabelError(f"not valid YAML ({error.problem})", place) from None
    except yaml.YAMLError:
        raise LabelError("not UTF-8 text; save it as UTF-8") from None


def number(value: object, what: str) -> float:
    """A finite number, also from text with a decimal comma."""
    try:
        result = float(value.replace(",", ".") if isinstance(value, str) else value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        result = math.nan
    if not math.isfinite(result):
        found = "missing" if value in (None, "") else f"{value!r:.40}, not a number"
        raise LabelError(f"{what} is {found}")
    return result


def flag(value: object) -> bool:
    return str(value).strip().lower() in ("1", "1.0", "true", "yes")


def stated_size(width: object, height: object) -> tuple[int, int] | None:
    """The picture size that a label file states. Many tools leave it out or write 0."""
    try:
        size = round(number(width, "width")), round(number(height, "height"))
    except LabelError:
        return None
    return size if min(size) > 0 else None


def _read(path: Path, limit: int) -> bytes:
    if path.stat().st_size > limit:
        raise LabelError(f"over the limit of {limit >> 20:,} MB for such a file")
    return path.read_bytes()
