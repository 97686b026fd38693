"""Find the files of an image sequence, in the order of their frame numbers or timestamps.

Only the standard library is used, because the command imports this before anything is installed.
"""

import contextlib
import itertools
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

FRAME_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".exr")
MIN_TIMESTAMP = 10**8  # no frame number is this large, and seconds since 1970 are
DEFAULT_FIRST_NUMBER = 1  # for files whose names hold no frame number
MAX_NAMED = 4  # sequences or gaps that one message lists
GAP_STEPS = 1.5  # numbers this many steps apart have a frame missing between them; 33, 67, 100 ms do not

_PLACEHOLDER = re.compile(r"#+(?![#\d])|%(0\d+|[1-9])?d(?![a-zA-Z])")
_NUMBER = re.compile(r"(-*)([0-9]+)")
_VERSION_MARK = re.compile(r"(^|[^a-z])(v|ver|version)_?$")
_DATE_AND_TIME = re.compile(r"(?:19|20)\d\d(?:[-_.]?\d\d){2}[-_t ]\d\d(?:[-_.:]?\d\d){2}")


@dataclass(frozen=True)
class FrameSequence:
    files: list[Path]
    first_number: int


class _Name:
    """A file's name, as numbers and the text around them. `texts[i]` and `dashes[i]` come before `digits[i]`."""

    def __init__(self, file: Path) -> None:
        self.file, pieces = file, _NUMBER.split(file.stem)
        self._pieces, self.dashes, self.digits = pieces, pieces[1::3], pieces[2::3]
        self.texts = tuple(text.lower() for text in pieces[::3])

    def pattern(self, field: int) -> str:
        """The name with # for each digit of that number, and for its minus sign."""
        pieces = list(self._pieces)
        if self.digits:
            field %= len(self.digits)
            is_negative = _signed([self], field)[0] < 0
            pieces[1 + 3 * field] = self.dashes[field][is_negative:]
            pieces[2 + 3 * field] = "#" * (len(self.digits[field]) + is_negative)
        return "".join(pieces) + self.file.suffix


def is_pattern(path: Path | str) -> bool:
    """Whether it stands for numbered frames, as shot.####.exr and shot.%04d.exr do."""
    path = Path(path)
    return path.suffix.lower() in FRAME_SUFFIXES and bool(_PLACEHOLDER.search(path.stem)) and not path.exists()


def _listed(items: Iterable[str]) -> str:
    items = list(items)
    return ", ".join(items[:MAX_NAMED]) + (f" and {len(items) - MAX_NAMED} more" if len(items) > MAX_NAMED else "")


def _mixed(names: Iterable[str]) -> ValueError:
    return ValueError(f"the folder mixes sequences: {_listed(sorted(set(names)))}. Choose one, or give each a folder.")


def _one_family(files: Iterable[Path]) -> list[_Name]:
    """The names that differ only in their numbers. A lone file beside them, such as a thumbnail, is left out."""
    families = defaultdict(list)
    for name in map(_Name, files):
        families[name.texts].append(name)
    kept = [family for family in families.values() if len(family) > 1] or list(families.values())
    names = [name for family in kept for name in family]
    if len(firsts := {(name.texts, name.file.suffix.lower()): name for name in reversed(names)}) > 1:
        raise _mixed(name.pattern(-1) for name in firsts.values())
    return names


def _counts_up(digits: Iterable[str]) -> bool:
    """Whether most of these numbers have a neighbour, as frame numbers do even with gaps."""
    steps = [b - a for a, b in itertools.pairwise(sorted(set(map(int, digits))))]
    return 3 * steps.count(1) >= len(steps)


def _are_seconds(names: Sequence[_Name], field: int) -> bool:
    """Whether that number is the fraction of a time, as in 12.033.png, and not the frame, as in shot_12.0033.png."""
    texts = names[0].texts
    if not 0 < field < len(names[0].digits) or texts[field] != "." or texts[field - 1][-1:].isalpha():
        return False
    if any(name.dashes[field] for name in names):
        return False
    wholes, fractions = ([name.digits[each] for name in names] for each in (field - 1, field))
    narrowest = min(map(len, fractions))
    if any(len(each) > narrowest and each[0] == "0" for each in fractions):
        return True  # frame numbers are padded to one width or not at all, unlike 0.05 and 0.1
    if len(set(wholes)) == 1:
        is_padded = len(wholes[0]) > 1 and wholes[0][0] == "0"  # a shot's number, as in shot_010.1001
        return int(wholes[0]) >= MIN_TIMESTAMP or not (is_padded or _counts_up(fractions))
    are_tenths = max(map(len, fractions)) == 1 and {"0", "9"} <= set(fractions)
    return are_tenths or max(map(int, wholes)) >= MIN_TIMESTAMP or not _counts_up(fractions)


def _are_dates(names: Sequence[_Name]) -> bool:
    """Whether each file is named by the time of day. Renders that are named so count their frames after it."""
    dates = [_DATE_AND_TIME.search(name.file.stem.lower()) for name in names]
    distinct = {date[0] for date in dates if date}
    if not all(dates) or len(distinct) == 1:
        return False
    return len(distinct) == len(names) or not _counts_up(name.digits[-1] for name in names)


def _signed(names: Sequence[_Name], field: int) -> list[int]:
    """A dash is a minus sign if other frames lack it or if it follows a separator. In frame-001 it is neither."""
    separators, before = min(len(name.dashes[field]) for name in names), names[0].texts[field]
    if separators > 1 or (separators and (before.endswith((".", "_")) or not (field or before))):
        separators -= 1
    return [int(name.digits[field]) * (-1 if len(name.dashes[field]) > separators else 1) for name in names]


def _require_no_gap(numbers: Sequence[int]) -> None:
    """Three or more frames may keep any regular step, as a render of every second frame does."""
    pairs = list(itertools.pairwise(numbers))
    step = min(b - a for a, b in pairs) if len(pairs) > 1 else 1
    if gaps := [(a + step, max(a + step, b - step)) for a, b in pairs if b - a >= GAP_STEPS * step]:
        missing = _listed(str(low) if low == high else f"{low} to {high}" for low, high in gaps)
        said = f"frame {missing} is" if len(gaps) == 1 and gaps[0][0] == gaps[0][1] else f"frames {missing} are"
        raise ValueError(f"{said} missing from the sequence, which runs from {numbers[0]} to {numbers[-1]}.")


def _sorted(names: Sequence[_Name], keys: Sequence[int] | Sequence[Decimal]) -> list[Path]:
    order = sorted(range(len(names)), key=lambda each: keys[each])
    for a, b in itertools.pairwise(order):
        if keys[a] == keys[b]:
            raise ValueError(f"{names[a].file.name} and {names[b].file.name} are the same frame. Keep one.")
    return [names[each].file for each in order]


def _in_order(names: Sequence[_Name]) -> FrameSequence:
    fields = range(len(names[0].digits))
    if len(names) == 1:
        number = _signed(names, fields[-1])[0] if fields else DEFAULT_FIRST_NUMBER
        return FrameSequence([names[0].file], number if number < MIN_TIMESTAMP else DEFAULT_FIRST_NUMBER)
    if not fields:  # names that differ only in their capitals
        raise _mixed(name.file.name for name in names)
    if _are_dates(names):
        by_time = sorted(names, key=lambda name: [int(each) for each in name.digits])
        return FrameSequence([name.file for name in by_time], DEFAULT_FIRST_NUMBER)
    distinct = [len(set(_signed(names, field))) for field in fields]
    varying = [field for field in fields if distinct[field] > 1] or [fields[-1]]
    counters = [field for field in varying if not _VERSION_MARK.search(names[0].texts[field])]
    if not counters:
        raise _mixed(name.file.name for name in names)
    field = counters[-1]
    if counters == varying:
        if varying[0] >= field - 1 and _are_seconds(names, field):
            times = [Decimal(".".join(name.digits[field - 1 : field + 1])) for name in names]
            return FrameSequence(_sorted(names, times), DEFAULT_FIRST_NUMBER)
        if distinct[varying[0]] == len(names):  # a frame number, and then more about that frame, such as its time
            field, varying = varying[0], varying[:1]
    if len(varying) > 1:
        versions = {tuple(name.digits[each] for each in varying if each != field): name for name in names}
        raise _mixed(name.pattern(field) for name in versions.values())
    numbers = _signed(names, field)
    files, numbers = _sorted(names, numbers), sorted(numbers)
    if numbers[-1] >= MIN_TIMESTAMP:  # a sensor's clock is uneven, so a long step is no sign of a lost file
        return FrameSequence(files, DEFAULT_FIRST_NUMBER)
    _require_no_gap(numbers)
    return FrameSequence(files, numbers[0])


def _frames_in(folder: Path, suffixes: Collection[str]) -> list[Path]:
    files = (file for file in folder.iterdir() if file.suffix.lower() in suffixes and not file.name.startswith("."))
    return sorted(file for file in files if not file.is_dir())


def _matching(pattern: Path, suffixes: Collection[str]) -> list[Path]:
    """The files that have a number of any width in the placeholder's place."""
    mark = list(_PLACEHOLDER.finditer(pattern.stem))[-1]
    before, after = re.escape(pattern.name[: mark.start()]), re.escape(pattern.name[mark.end() :])
    files = _frames_in(pattern.parent, suffixes) if pattern.parent.is_dir() else []
    return [file for file in files if re.fullmatch(f"{before}-?[0-9]+{after}", file.name, re.IGNORECASE)]


def sequences_among(files: Iterable[Path]) -> list[str]:
    """If one folder's files are not one sequence: a pattern for each sequence among them, and each other name."""
    files = [file for file in files if not file.name.startswith(".")]
    with contextlib.suppress(ValueError):
        if not files or len(_in_order(_one_family(files)).files) == len(files):
            return []
    groups = defaultdict(list)
    for name in map(_Name, files):
        is_numbered = name.digits and not _VERSION_MARK.search(name.texts[-2])
        key = (name.texts, *name.digits[:-1], name.file.suffix) if is_numbered else (name.file.name,)
        groups[key].append(name)
    return sorted(names[0].pattern(-1) if len(names) > 1 else names[0].file.name for names in groups.values())


def existing(path: Path) -> Path:
    """What must exist for `path` to be read, which for a pattern is its folder."""
    return path.parent if is_pattern(path) else path


def find_sequence(path: Path, suffixes: Collection[str] = FRAME_SUFFIXES) -> FrameSequence:
    """The frames in a folder, those that match a pattern, or one file alone.

    A ValueError names missing frames, or versions that lie side by side. Its text reads on from the path's name.
    """
    if path.is_dir():
        if not (files := _frames_in(path, suffixes)):
            raise ValueError(f"the folder has no frames: no {', '.join(suffixes)} files.")
    elif is_pattern(path):
        if not (files := _matching(path, suffixes)):
            raise ValueError(f"no file matches {path.name}.")
    elif path.exists():
        files = [path]
    else:
        raise ValueError(f"{path.name} does not exist.")
    return _in_order(_one_family(files))
