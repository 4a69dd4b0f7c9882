"""``keelsight sonar``, and the sonar flags that other commands share."""

import json
import logging
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from keelsight.cli.options import JsonOption
from keelsight.core.errors import UsageError
from keelsight.core.text import counted, printable

log = logging.getLogger("keelsight")

UpsideDownOption = Annotated[
    bool, typer.Option("--upside-down", help="The sonar head is mounted upside down.")
]
RangeOption = Annotated[
    float | None,
    typer.Option(
        "--range", metavar="METRES", help="Greatest range of sonar pictures that do not store it."
    ),
]
RangeMinOption = Annotated[
    float,
    typer.Option(metavar="METRES", help="Nearest range of such pictures.", show_default=False),
]
FovOption = Annotated[
    float | None,
    typer.Option(metavar="DEGREES", help="Field of view of such pictures, if they show no fan."),
]

_MOST_CHANGES = 10


def sonar(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="An ARIS or Oculus recording.")],
    as_json: JsonOption = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Save frames here, with their geometry.")
    ] = None,
    view: Annotated[
        Literal["fan", "polar"], typer.Option(help="Save fans, or beams by range.")
    ] = "fan",
    every: Annotated[int, typer.Option(metavar="N", min=1, help="Save one frame in N.")] = 1,
    ply: Annotated[bool, typer.Option("--ply", help="Save each one's point cloud too.")] = False,
    upside_down: UpsideDownOption = False,
) -> None:
    """Print a sonar recording's facts, and save its frames as pictures to label."""
    from keelsight.jobs.sonar import recording_facts, saving
    from keelsight.media.sonar import read_recording

    if out is None and (ply or every != 1 or view != "fan"):
        raise UsageError("--view, --every and --ply say what to save; give --out DIR too")
    frames = read_recording(file, "sonar-fan" if view == "fan" else "sonar-polar", upside_down)
    facts = recording_facts(frames if out is None else saving(frames, out, every, ply))
    if as_json:
        print(json.dumps({"source": str(file), **facts}))
    else:
        print(printable(str(file)))
        for name, text in _lines(facts):
            print(f"  {name:<13}{text}")
    if out is not None:
        saved = len(range(0, facts["frames"], every))
        log.info("Saved %s in %s", counted(saved, "frame"), printable(str(out)))


def _lines(facts: dict[str, Any]) -> list[tuple[str, str]]:
    setting = "{range_min_m:.2f} to {range_max_m:.2f} m, {beams} beams over {fov_deg:.1f} degrees"
    setting += ", {samples:,} samples each"
    optional = {
        "start": ("start", "{start}"),
        "duration": ("frames_per_s", "{duration_s:,.1f} s, at {frames_per_s:.1f} frames a second"),
        "frequency": ("frequency_hz", "{frequency_hz:,.0f} Hz"),
        "sound speed": ("sound_speed_m_s", "{sound_speed_m_s:.1f} m/s"),
        "position": ("latitude", "{latitude:.6f}, {longitude:.6f} at first"),
        "heading": ("heading_deg", "{heading_deg:.1f} degrees at first"),
    }
    first, *changes = facts["settings"]
    lines = [("sonar", facts["sonar"]), ("frames", f"{facts['frames']:,}")]
    lines.append(("range", setting.format(**first)))
    for change in changes[:_MOST_CHANGES]:
        lines.append(("", f"from frame {change['first_frame']:,}: {setting.format(**change)}"))
    if len(changes) > _MOST_CHANGES:
        lines.append(("", f"... and {len(changes) - _MOST_CHANGES:,} more; --json lists them all"))
    for name, (needed, text) in optional.items():
        lines.append((name, "not recorded" if facts[needed] is None else text.format(**facts)))
    return lines
