"""Draw docs/performance.svg from the first table of docs/performance.md."""

import re
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
SIDES = {
    "keel-n": ("AP", "Frames/s", "#0b6e99"),
    "peer": ("Peer's AP", "Peer's frames/s", "#888888"),
}


def first_table(text):
    lines = re.search(r"(^\|.*\n)+", text, re.MULTILINE)[0].splitlines()
    header, _, *rows = ([cell.strip(" `*") for cell in line.split("|")[1:-1]] for line in lines)
    return [dict(zip(header, row, strict=True)) for row in rows]


def main():
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "keelsight"})
    figure = Figure(figsize=(6.5, 4), layout="constrained")
    axes = figure.subplots()
    for row in first_table((DOCS / "performance.md").read_text("utf-8")):
        points = {
            side: (float(row[rate]), float(row[ap].split("*")[0].split()[0]))
            for side, (ap, rate, _) in SIDES.items()
        }
        axes.plot(*zip(*points.values(), strict=True), color="#cccccc", zorder=0)
        dots = [axes.scatter(*points[side], color=SIDES[side][2], label=side) for side in SIDES]
        axes.annotate(row["Model"], points["keel-n"], (7, 3), textcoords="offset points")
    axes.set(xlabel="frames a second on two cores, file to boxes", ylabel="COCO AP")
    axes.margins(0.15)
    axes.set(xlim=0, ylim=0)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(handles=dots, frameon=False, loc="lower right")
    figure.savefig(DOCS / "performance.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
