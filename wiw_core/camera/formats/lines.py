"""Text files of numbers, read a line at a time."""

import array
import itertools
import math
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from .track import require_few_enough

MAX_LINE_LENGTH = 2**22  # COLMAP lists all of an image's points on one line
HEADER_LINES = 20
COMMENT = re.compile(r"(?:^|[\s,;])\"?(?:#|//)")
WORD = re.compile(r'[^\s,;"]+')
NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")


class Line(NamedTuple):
    number: int
    words: list[str]
    comment: str = ""


def raw_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Bytes that are not UTF-8 do no harm in a comment or a name, and are no number elsewhere."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, text in enumerate(iter(lambda: file.readline(MAX_LINE_LENGTH), ""), start=1):
            if "\0" in text:
                raise ValueError("it is binary or UTF-16. Save it as UTF-8 text")
            if len(text) == MAX_LINE_LENGTH:
                raise ValueError(f"line {number} is longer than {MAX_LINE_LENGTH} characters")
            yield number, text


def read_lines(path: Path) -> Iterator[Line]:
    for number, text in raw_lines(path):
        content, *comment = COMMENT.split(text, maxsplit=1) if "#" in text or "//" in text else (text,)
        if words := WORD.findall(content):
            yield Line(number, words, *comment)


def _is_heading(line: Line) -> bool:
    """A title, column names or a web address. A row with one value spoilt is mostly numbers, and is not skipped."""
    count = sum(bool(NUMBER.fullmatch(word)) for word in line.words)
    return 2 * count <= len(line.words) or (count < 4 and not NUMBER.fullmatch(line.words[0]))


def data_lines(path: Path) -> tuple[Line, Iterator[Line]]:
    """The first line of numbers, and all the lines from that one on."""
    lines = itertools.dropwhile(_is_heading, read_lines(path))
    if (first := next(lines, None)) is None:
        raise ValueError("it has no poses")
    return first, itertools.chain([first], lines)


def in_named_order(path: Path, first: Line, lines: Iterable[Line], columns: Sequence[str]) -> Iterable[Line]:
    """`lines` with only `columns`, in that order, if a header above `first` names them all. Each is a pattern."""
    for _, text in itertools.islice(raw_lines(path), max(0, first.number - 1 - HEADER_LINES), first.number - 1):
        names = WORD.findall(text.lower().replace("#", " "))
        places = [[n for n, name in enumerate(names) if re.fullmatch(column, name)] for column in columns]
        if len(names) == len(first.words) and all(len(each) == 1 for each in places):
            return (_picked(line, [each[0] for each in places], len(names)) for line in lines)
    return lines


def _picked(line: Line, places: list[int], count: int) -> Line:
    if len(line.words) != count:
        raise ValueError(f"line {line.number} has {len(line.words)} values where its header has {count}")
    return line._replace(words=[line.words[n] for n in places])


def numbers(line: Line, counts: Collection[int], meaning: str) -> list[float]:
    if len(line.words) not in counts:
        hint = ". Decimals need a point, not a comma" if len(line.words) > max(counts) else ""
        raise ValueError(f"line {line.number} has {len(line.words)} values where it needs {meaning}{hint}")
    values = []
    for word in line.words:
        try:
            values.append(float(word))
        except ValueError:
            values.append(math.nan)
        if not math.isfinite(values[-1]):
            raise ValueError(f"line {line.number} has {word[:30]!r} where it needs a number")
    return values


def sorted_rows(
    lines: Iterable[Line], counts: Collection[int], meaning: str, repeats_allowed: float = 0.0
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows of one length in the order of their first column, their line numbers, and those of rows left out.

    A row that repeats an earlier one's first column is left out. `repeats_allowed` is the fraction that may be.
    """
    values, places = array.array("d"), array.array("q")
    for line in lines:
        values.extend(numbers(line, counts, meaning))
        if not places:
            counts, meaning = (len(values),), f"{len(values)}, like the first"
        places.append(line.number)
        require_few_enough(len(places))
    table, numbered = np.frombuffer(values).reshape(len(places), -1), np.array(places)
    kept = np.unique(table[:, 0], return_index=True)[1]
    repeats = np.setdiff1d(np.arange(len(table)), kept)
    if len(repeats) > math.ceil(repeats_allowed * len(table)):
        raise ValueError(f"line {numbered[repeats[0]]} repeats the frame or time {table[repeats[0], 0]:.15g}")
    return table[kept], numbered[kept], numbered[repeats]


def rotations(quaternions: np.ndarray, places: Sequence[int] | np.ndarray, kind: str = "line") -> np.ndarray:
    """Matrices from rows of x, y, z, w. `places` numbers each row for the message."""
    if len(wrong := np.flatnonzero(~(np.abs(np.linalg.norm(quaternions, axis=1) - 1) < 0.02))):
        hint = ". If this is a .chan file, name it so" if kind == "line" else ""
        raise ValueError(f"{kind} {places[wrong[0]]} has no unit quaternion{hint}")
    return Rotation.from_quat(quaternions).as_matrix()
