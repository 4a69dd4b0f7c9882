"""The manual's commands, Python and links. What takes long, or needs a camera, is only parsed."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from typer.main import get_command

from keelsight.cli.main import build_app
from keelsight.media.images import write_picture
from keelsight.media.sonar import read_recording
from tests.helpers import blob_picture, write_video
from tests.recordings import Shot, Target, sonar_model, write_aris
from tests.training.sets import blob_set

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
NOT_QUICK = re.compile(r"train|export|serve|://|--cluster|cuda|\.\./shared|pandas|echoes")
# These need the reader's own class names, file names, sonar labels or several runs.
NOT_FOR_STAND_INS = re.compile(r"--class|ferry|--pattern|augment frames|features runs/f|RUN_A")


def each_page(test):
    return pytest.mark.parametrize("page", PAGES, ids=lambda p: str(p.relative_to(ROOT)))(test)


def blocks(page, languages):
    fenced = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    return [text for language, text in fenced if language in languages]


def commands(page):
    lines = "".join(blocks(page, ("", "sh"))).replace("\\\n", "").splitlines()
    ours = (line.partition(" > ")[0] for line in lines if line.startswith("keelsight "))
    return [shlex.split(line, comments=True)[1:] for line in ours]


def is_runnable(text):
    return not NOT_QUICK.search(text) and not NOT_FOR_STAND_INS.search(text)


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    """The files that the guides name, as a reader would have them."""
    home, picture = tmp_path_factory.mktemp("reader"), blob_picture()
    for name in ("my-data", "DATA", "survey"):
        blob_set(home / name, train=24, val=6)
    for name in ("harbour.jpg", "deck.jpg", "photos/a.jpg"):
        blob_picture(path=home / name)
    for name in ("berth.mp4", "deck.mp4"):
        write_video(home / name, [picture] * 3)
    for name in ("runs/deck", "RUN"):
        shutil.copytree(ROOT / "tests" / "released" / "format-1", home / name)
    for name in ("run", "run1", "runs/f"):
        sonar_model(home / name / "model.onnx")
    (home / "dives").mkdir()
    for name in ("dive", "next-dive", "line1", "line2", "dives/first"):
        write_aris(home / f"{name}.aris", [Shot((Target(4 + step, 0),)) for step in range(3)])
    for name, kind in (("exported", "sonar-fan"), ("polar", "sonar-polar")):
        (home / name).mkdir()
        write_picture(
            home / name / "a.png", next(read_recording(home / "dive.aris", kind)).image, ""
        )
    [navigation] = blocks(ROOT / "docs" / "contacts.md", ("csv",))
    (home / "nav.csv").write_text(navigation)
    return home


@each_page
def test_its_commands_have_the_options_that_it_gives(page):
    for name, *arguments in commands(page):
        get_command(build_app([name])).commands[name].make_context(name, arguments)


@each_page
def test_its_quick_commands_and_python_run(page, stand_ins, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(stand_ins, tmp_path / "home"))
    if page.name == "labelling.md":
        shutil.rmtree("survey")  # that guide makes it
    for arguments in commands(page):
        if is_runnable(" ".join(arguments)):
            result = cli(*arguments)
            assert result.status == 0, f"keelsight {shlex.join(arguments)}\n{result.err}"
    for code in filter(is_runnable, blocks(page, ("python",))):
        exec(code, {})


@each_page
def test_its_links_lead_somewhere(page):
    for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w-]", "", t.lower().replace(" ", "-")) for t in titles]
