"""Fetch what a run saved, and put it under its final names only once all of it has arrived."""

import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from .guard import Inputs
from .names import NUMBERED, Name
from .outputs import Output
from .server import RunError, Server

Entry = dict[str, str]  # a saved file, as the server's /view asks for it
SHOT_FILE = re.compile(r"(?:_(?P<tag>\w+))?(?:\.(?P<frame>-?[0-9]+))?(?P<suffix>\.\w+)")  # after Save Shot's prefix
ENDING = re.compile(r"(\.[A-Za-z]\w*)*$")


def _entries(shown: dict[str, Any]) -> list[Entry]:
    """Nodes list their files under images, audio, files and other keys. Previews have another type."""
    listed = (each for values in shown.values() if isinstance(values, list) for each in values)
    return [
        {key: each.get(key, "") for key in ("filename", "subfolder", "type")}
        for each in listed
        if isinstance(each, dict) and each.get("type") == "output" and "filename" in each
    ]


def _ending(entry: Entry) -> str:
    return next(ENDING.finditer(entry["filename"]))[0] or Path(entry["filename"]).suffix


def _placed(output: Output, entries: Sequence[Entry], main: Name) -> Iterator[tuple[Name, int, Entry]]:
    """Each file's name here, and its frame number if that name is a sequence's."""
    own, endings = output.name(main), [_ending(entry) for entry in entries]
    for number, (entry, ending) in enumerate(zip(entries, endings), 1):
        if output.saved_as:
            if not (parts := SHOT_FILE.fullmatch(entry["filename"].removeprefix(output.saved_as))):
                raise RunError(f"{output.title} saved {entry['filename']}, which this command has no name for.")
            name, suffix = own.tagged(parts["tag"]), parts["suffix"]
            if parts["tag"] or suffix != own.suffix:  # passes, or the sound that goes beside frames
                name = name.as_frames(suffix) if suffix in NUMBERED else name.as_file(suffix)
            yield name, int(parts["frame"] or 0), entry
        elif len(entries) == 1:
            yield own if ending.endswith(own.suffix or "/") else own.as_file(ending), 0, entry
        elif any(each["filename"] == "poses.npy" for each in entries):  # these are found by their names
            yield Name(own.folder / own.stem, entry["filename"].removesuffix(ending), ending), 0, entry
        else:
            yield own.as_frames(ending) if endings.count(ending) > 1 else own.as_file(ending), number, entry


def _put_in_place(name: Name, arrived: dict[int, Path], aside: Path) -> int:
    """An earlier sequence goes whole, so that its frames never mix with these. Returns how many had no successor."""
    name.folder.mkdir(parents=True, exist_ok=True)
    if not name.digits:
        arrived[0].replace(name.path)
        return 0
    earlier, moved = name.existing(), []
    try:
        for file in earlier:
            moved.append((file.replace(aside / f"earlier {file.name}"), file))
    except BaseException:
        for file, place in moved:
            file.replace(place)
        raise
    for number, file in arrived.items():
        file.replace(name.frame(number))
    return len(set(earlier) - set(map(name.frame, arrived)))


def _commit(name: Name, arrived: dict[int, Path], aside: Path) -> str:
    said = ""
    try:
        dropped = _put_in_place(name, arrived, aside)
    except PermissionError:  # Windows will not replace a file that a player has open, and the render must not be lost
        if not name.existing():
            raise
        said = f"{name.path} is in use or read-only, and stays as it is.\n"
        dropped = _put_in_place(name := name.unused(), arrived, aside)
    said += f"Wrote {name.path}" + (f", frames {min(arrived)} to {max(arrived)}" if name.digits else "")
    return said + (f", and removed the earlier sequence's {dropped} other frames" if dropped else "")


def deliver(server: Server, shown: dict[str, Any], outputs: Sequence[Output], main: Name, inputs: Inputs) -> list[str]:
    """Returns a line on each result. The main one is put in place last, so once it is there the rest are too."""
    files, said = defaultdict[Name, dict[int, Entry]](dict), []
    for output in outputs:
        if not (entries := _entries(shown.get(output.key) or {})):
            if output.suffix:
                raise RunError(f"{output.title} did not say what it saved. Update World in World at {server.url}.")
            said.append(f"{output.title} does not say what it saved, so that cannot be fetched.")
        for name, number, entry in _placed(output, entries, main):
            files[name][number if name.digits else 0] = entry
    for name in files:
        inputs.protect_from(name)
    hidden = main.folder / f".{main.path.name}.part"
    shutil.rmtree(hidden, ignore_errors=True)  # left by a process that was killed
    hidden.unlink(missing_ok=True)
    try:
        arrived = {name: {frame: hidden / f"{at}.{frame}" for frame in files[name]} for at, name in enumerate(files)}
        for name, frames in arrived.items():
            for frame, file in frames.items():
                server.fetch(files[name][frame], file)
        order = sorted(arrived, key=lambda name: name == outputs[0].name(main))
        return said + [_commit(name, arrived[name], hidden) for name in order]
    finally:
        shutil.rmtree(hidden, ignore_errors=True)
