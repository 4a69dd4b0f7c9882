"""The files of a data set, and which picture a label file means."""

import os
import re
import unicodedata
from collections import defaultdict
from functools import cache
from pathlib import Path, PurePosixPath

from keelsight.datasets.notes import LabelError
from keelsight.media.images import IMAGE_SUFFIXES

_SKIPPED = frozenset({"__MACOSX", "@eaDir", "SegmentationClass", "SegmentationObject"})
# Folders that say what kind of file they hold, and not which pictures.
_KIND = re.compile(r"(jpeg|png)?(images?|imgs?)|labels?|annotations?|anns?|xmls?|jsons?|txts?")
_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "minival"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def split_named(*names: str) -> str | None:
    """The split that the last telling name stands for, as in ``instances_val2017``."""
    for name in reversed(names):
        for word in reversed(re.findall("[a-z]+", name.lower())):
            if word in _SPLIT_WORDS:
                return _SPLIT_WORDS[word]
    return None


def written_path(text: str) -> PurePosixPath:
    """A path as a label file gives it, from any operating system."""
    return PurePosixPath(text.strip().replace("\\", "/"))


def fold(name: str) -> str:
    """Names that Windows or macOS would take for the same file are equal after this."""
    return unicodedata.normalize("NFC", name).casefold()


class Tree:
    """Names in label files are only ever looked up among the files that were found here."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.pictures: list[Path] = []
        self._others: dict[str, list[Path]] = defaultdict(list)
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        self._by_place: dict[tuple[tuple[str, ...], str], list[Path]] = defaultdict(list)
        self._places: set[tuple[str, ...]] = set()
        self._walked: set[Path] = set()
        self._folders = cache(self._folders_of)

    def add(self, folder: Path, above: frozenset[Path] = frozenset()) -> None:
        """Take in a folder and all below it, through links but not round a loop of them."""
        real = folder.resolve()
        if folder in self._walked or real in above or not folder.is_dir():
            return
        self._walked.add(folder)
        place = self._place(folder)
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            if entry.name.startswith(".") or entry.name in _SKIPPED:
                continue
            path = folder / entry.name
            suffix = path.suffix.lower()
            if entry.is_dir():
                self.add(path, above | {real})
            elif not (entry.is_file() or entry.is_symlink()):
                continue
            elif suffix in IMAGE_SUFFIXES:
                stem = fold(path.stem)
                self.pictures.append(path)
                self._places.add(place)
                self._by_stem[stem].append(path)
                self._by_place[place, stem].append(path)
            else:
                self._others[suffix].append(path)

    def files(self, *suffixes: str) -> list[Path]:
        return [path for suffix in suffixes for path in self._others[suffix]]

    def split_of(self, path: Path) -> str | None:
        """The split that a file's folders name."""
        return self._folders(path.parent)[1]

    def has_picture_for(self, label: Path) -> bool:
        return self._stem(label.stem) in self._by_stem

    def picture_of(self, label: Path, named: str = "") -> Path | None:
        """The picture of a file that labels one. Its own name outranks the one written in it."""
        near, split = label.parent, self.split_of(label)
        name = written_path(named).name if named else ""
        if fold(_picture_stem(name)) == fold(label.stem):
            found = self.find(name, near, split)
        else:
            found = self.find(label.stem, near, split, bare=True)
            found = found or (self.find(named, near, split) if named else None)
        # Labels that have a folder of pictures of their own do not reach into another's.
        own = self._place(near)
        if found and own in self._places and not set(own) <= set(self._place(found.parent)):
            return None
        return found

    def find(
        self, named: str, near: Path, split: str | None = None, *, bare: bool = False
    ) -> Path | None:
        """The picture that a file in ``near`` calls ``named``, wherever it has been moved.

        A ``bare`` name is one that usually comes without its suffix.
        """
        path = written_path(named)
        stem = fold(path.name)
        if not (bare and stem in self._by_stem):
            stem = self._stem(path.name)
        found = self._by_stem.get(stem, [])
        if len(found) > 1:
            found = self._by_place.get((self._place(near / path.parent), stem), found)
        if split and self._folders(path.parent)[1] is None:
            # Numbered frames repeat between splits: a lost picture must not borrow its namesake.
            own = [each for each in found if self.split_of(each) in (split, None)]
            found = own if own or self._folders(near)[1] else found
        if len(found) < 2:
            return found[0] if found else None
        ranks = [self._rank(each, path, near, split) for each in found]
        top = max(ranks)
        best = [each for each, rank in zip(found, ranks, strict=True) if rank == top]
        if len(best) > 1:
            raise LabelError(f"could label {best[0]} or {best[1]}; rename or remove one")
        return best[0]

    def nearer(self, picture: Path, first: Path, second: Path) -> Path | None:
        """Which of two label files lies where the picture's own would, if only one does."""
        place = self._place(picture.parent)
        own = [file for file in (first, second) if self._place(file.parent) == place]
        return own[0] if len(own) == 1 else None

    def _rank(self, picture: Path, named: PurePosixPath, near: Path, split: str | None) -> tuple:
        pairs = zip(reversed(picture.parent.parts), reversed(named.parent.parts), strict=False)
        agree = [fold(found) == fold(wanted) for found, wanted in pairs]
        own, wanted = set(self._place(picture.parent)), set(self._place(near))
        return (
            [*agree, False].index(False),
            fold(picture.name) == fold(named.name),
            self.split_of(picture) == split,
            len(own & wanted),
            picture.parent == near,
            -len(own - wanted),
            picture.stem == _picture_stem(named.name),
        )

    def _stem(self, name: str) -> str:
        """``a.png`` means the picture ``a``, or else one such as ``a.png.jpg``."""
        stem = fold(_picture_stem(name))
        return stem if stem in self._by_stem else fold(name)

    def _place(self, folder: Path) -> tuple[str, ...]:
        return self._folders(folder)[0]

    def _folders_of(self, folder: Path) -> tuple[tuple[str, ...], str | None]:
        parts = (
            folder.relative_to(self.root) if folder.is_relative_to(self.root) else folder
        ).parts
        place = tuple(part for part in map(fold, parts) if not _KIND.fullmatch(part))
        return place, split_named(*parts)


def _picture_stem(name: str) -> str:
    stem, dot, suffix = name.rpartition(".")
    return stem if dot + suffix.lower() in IMAGE_SUFFIXES else name
