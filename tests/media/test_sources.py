import pytest

from keelsight.core.errors import InputError
from keelsight.media.sources import expand_sources, find_files, read_frames


@pytest.fixture
def make(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def touch(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()

    return touch


def names(paths):
    return [path.as_posix() for path in paths]


def test_a_folder_gives_its_media_and_counts_up(make):
    wanted = ["d/B.JPG", "d/f2.png", "d/f10.png", "d/sub/clip.mp4"]
    make(*wanted, "d/notes.txt", "d/._f2.png", "d/.thumbnails/f2.png")
    assert names(find_files("d")) == wanted


def test_a_name_with_brackets_is_a_file_before_it_is_a_glob(make):
    make("a[1].jpg", "a1.jpg", "deep/er/a2.jpg", "a3.txt")
    assert names(find_files("a[1].jpg")) == ["a[1].jpg"]
    assert names(find_files("**/a?.*")) == ["a1.jpg", "deep/er/a2.jpg"]


@pytest.mark.parametrize(
    ("source", "cause"),
    [("gone.jpg", "no such file"), ("", "no such file"), ("d", "this folder"), ("*.png", "match")],
)
def test_nothing_to_read_is_an_error(make, source, cause):
    make("d/notes.txt", "here.jpg")
    with pytest.raises(InputError, match=cause):
        list(read_frames(source))


def test_earlier_results_are_no_input_unless_they_are_named(make, tmp_path):
    make("a.jpg", "out/a.jpg", "outer/b.jpg")
    assert names(expand_sources(["."], tmp_path / "out")) == ["a.jpg", "outer/b.jpg"]
    assert names(expand_sources(["out"], tmp_path / "out")) == ["out/a.jpg"]
