"""What downloaded lane datasets share: splits by clip, and labels in their own pixels."""

import io
import re
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import ClassVar

import numpy as np

from bench.config.base import RelativePath, Several
from bench.data.copies import apart
from bench.data.dataset import SPLITS, SplitName, data_root
from bench.data.lanes.frame import Floats, Labels, LaneDataset, LaneFrame, Size
from bench.data.supplied import Supplied
from bench.errors import UserError

HELD_OUT_SHARE = 0.1


@dataclass(frozen=True)
class Entry:
    """An image as a list names it."""

    name: PurePosixPath
    image: Path
    label_file: Path
    where: str = field(compare=False)
    """The file and line that named it."""
    record: str = ""
    """Its labels, where the list itself holds them."""

    @property
    def clip(self) -> PurePosixPath:
        return self.name.parent


class LaneFolder(LaneDataset, Supplied):
    official_size: ClassVar[tuple[int, int]]
    layout: ClassVar[str]
    """How to get the dataset and what its folder holds."""

    path: RelativePath | None = None
    """Default: the dataset's name under BENCH_DATA."""
    train: Several[RelativePath] = ()
    val: Several[RelativePath] = ()
    test: Several[RelativePath] = ()
    """Files that list a split's images, in place of the official ones."""
    label_size: Size | None = None
    """Width and height of the pictures that were labelled. Default: the official ones'."""

    @abstractmethod
    def official_lists(self, split: SplitName) -> list[Path]:
        """Those that are present."""

    @abstractmethod
    def parse_list(self, path: Path) -> Iterator[Entry]: ...

    @abstractmethod
    def parse_labels(self, entry: Entry, height: int) -> tuple[Floats, Floats]:
        """The `rows` and `xs` of `Labels`."""

    @property
    def root(self) -> Path:
        return self.path or data_root() / self.name

    def lists(self, split: SplitName) -> list[Path]:
        return list(getattr(self, split)) or self.official_lists(split)

    def splits(self) -> tuple[SplitName, ...]:
        # Without the folder, `files` says how to get it, which helps more than "no train split".
        if self.lists("train") or not (self.test or self.root.is_dir()):
            return SPLITS
        return ("val", "test") if self.lists("val") else ("test",)

    def files(self) -> list[Path]:
        by_split = {split: self.entries(split) for split in self.splits()}
        entries = chain.from_iterable(by_split.values())
        wanted = {path: entry for entry in entries for path in (entry.image, entry.label_file)}
        missing = [path for path in wanted if not path.is_file()]
        if missing:
            raise UserError(
                f"{wanted[missing[0]].where} needs {missing[0]}, which is missing "
                f"({len(missing)} missing in all). {self.layout}"
            )
        apart({split: [entry.image for entry in its] for split, its in by_split.items()})
        lists = [path for split in SPLITS for path in self.lists(split)]
        return list(dict.fromkeys([*lists, *wanted]))

    def listed(self, split: SplitName) -> list[Entry]:
        """What the split's lists name, each image once."""
        entries: dict[PurePosixPath, Entry] = {}
        for path in self.lists(split):
            named = list(self.parse_list(path))
            if not named:
                raise UserError(f"{path} is empty. {self.layout}")
            for entry in named:
                first = entries.setdefault(entry.name, entry)
                if (first.image, first.record) != (entry.image, entry.record):
                    raise UserError(
                        f"{entry.where} labels {entry.name} again, and not as {first.where} does. "
                        "Keep one of them."
                    )
        return list(entries.values())

    def entries(self, split: SplitName) -> list[Entry]:
        return self._without_leaks(split)[0]

    def notes(self, split: SplitName) -> list[str]:
        left_out = self._without_leaks(split)[1]
        if not left_out:
            return []
        return [f"{left_out} {split} images were left out: their clips are held out for scoring."]

    def _without_leaks(self, split: SplitName) -> tuple[list[Entry], int]:
        """The split's entries, and how many were left out for sharing a clip with a later split."""
        held_out_of_train = not self.lists("val")
        source: SplitName = "train" if split == "val" and held_out_of_train else split
        listed = self.listed(source)
        if not listed:
            raise UserError(f"Found no {source} labels in {self.root}. {self.layout}")
        later = SPLITS[SPLITS.index(source) + 1 :]
        taken = {entry.clip for other in later for entry in self.listed(other)}
        kept = [entry for entry in listed if entry.clip not in taken]
        left_out = len(listed) - len(kept) if source == split else 0
        if source == "train" and held_out_of_train:
            held_out = _last_clips({entry.clip for entry in kept})
            kept = [entry for entry in kept if (entry.clip in held_out) == (split == "val")]
        if not kept:
            raise UserError(
                f"{self.root} has no clip left for the {split} split. A clip is a folder of images "
                f"(such as '{listed[0].clip}'), and its frames are too alike to be shared between "
                "train, val and test. Give each split clips of its own."
            )
        return kept, left_out

    def read(self, fold: str, split: SplitName) -> Iterator[LaneFrame]:
        size = self.label_size or self.official_size
        # For resized images: whether every label would also fit the image as it is now.
        fits_resized: dict[tuple[int, int], bool] = {}
        for entry in self.entries(split):
            rows, xs = self.parse_labels(entry, size[1])
            # Some tools pad every image to the same number of lanes.
            xs = xs[~np.isnan(xs).all(axis=1)]
            lowest = rows[~np.isnan(xs).all(axis=0)].max(initial=0)
            if lowest > size[1]:
                raise UserError(
                    f"{entry.name} has a lane at y = {lowest:g}, below a picture of "
                    f"{size[0]}×{size[1]}. Set the dataset's `label_size: [width, height]`."
                )
            image = entry.image.read_bytes()
            actual = _image_size(image, entry.image)
            if actual != size and lowest and not self.label_size:
                leftmost = np.fmin.reduce(xs, axis=1)
                fits = lowest <= actual[1] and not (leftmost > actual[0]).any()
                fits_resized[actual] = fits_resized.get(actual, True) and fits
            yield LaneFrame(str(entry.image), str(entry.clip), image, Labels(size, rows, xs))
        for (width, height), fits in fits_resized.items():
            if fits:
                raise UserError(
                    f"{self.root} has images of {width}×{height}, whose labels could be in those "
                    f"pixels or in the official {size[0]}×{size[1]}. Say which with the dataset's "
                    "`label_size: [width, height]`."
                )


def numbered_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Each line that is not blank, after the words for where it is."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    for number, line in enumerate(text.split("\n"), start=1):
        if line.strip():
            yield f"{path}, line {number}", line.strip()


def relative_name(text: str) -> PurePosixPath:
    """Lists name images from the dataset's folder, with or without a leading slash."""
    return PurePosixPath(text.replace("\\", "/").lstrip("/"))


def _image_size(image: bytes, path: Path) -> tuple[int, int]:
    from PIL import Image

    try:
        opened = Image.open(io.BytesIO(image))
    except OSError as error:
        raise UserError(f"{path} is not an image. Unpack or download it again.") from error
    # Pillow would clip these at 255, not scale them.
    if opened.mode.startswith(("I", "F")):
        raise UserError(f"{path} has more than 8 bits a pixel. Convert it to 8-bit grey or RGB.")
    return opened.size


def _last_clips(clips: set[PurePosixPath]) -> set[PurePosixPath]:
    """The end of each drive. Clips picked at random would lie seconds from training clips."""
    drives = defaultdict(list)
    in_order = sorted(clips, key=lambda clip: re.sub(r"\d+", lambda n: n[0].zfill(24), str(clip)))
    for clip in in_order:
        drives[clip.parent].append(clip)
    last = {
        clip
        for drive in drives.values()
        for clip in drive[len(drive) - round(len(drive) * HELD_OUT_SHARE) :]
    }
    return last or set(in_order[-1:])
