"""A folder of clips: what belongs to each, and which are finished."""

import argparse
import hashlib
from pathlib import Path

from wiw_core.files import atomic_write

from .names import Name
from .overrides import file_of
from .sources import files_of, stem_of

PER_CLIP = ("depth", "mask", "edit", "body", "driver")
SETTINGS = ("prompt", "seed", "model", "depth_kind")


def prompt_file(clip: Path) -> Path:
    """A camera's card has its suffixes in capitals."""
    small, capitals = (clip.with_name(stem_of(clip) + suffix) for suffix in (".txt", ".TXT"))
    return capitals if capitals.exists() and not small.exists() else small


def named_like(clip: Path, folder: Path) -> Path | None:
    stem, own = stem_of(clip), (clip, prompt_file(clip))
    return next((each for each in sorted(folder.iterdir()) if stem in (each.name, each.stem) and each not in own), None)


def options_for(clip: Path, options: argparse.Namespace) -> argparse.Namespace:
    """A folder of depth, edits or bodies has an entry named like each clip. A .txt beside the clip is its prompt."""
    own = argparse.Namespace(**vars(options) | {"video": clip})
    for name in PER_CLIP:
        if given := getattr(options, name):
            found = named_like(clip, given) if given.is_dir() else None
            if not found and name != "driver":  # one set of moves may drive every clip
                raise ValueError(f"--{name} must be a folder with an entry named {stem_of(clip)}, for {clip.name}.")
            setattr(own, name, found or given)
    if (text := prompt_file(clip)).is_file():
        try:
            own.prompt = " ".join(text.read_text(encoding="utf-8-sig").split()) or options.prompt
        except UnicodeDecodeError as error:
            raise ValueError(f"{text.name} is not UTF-8 text. Save it as that.") from error
    return own


def sources_of(options: argparse.Namespace) -> list[Path]:
    """The files, folders and patterns that one shot is made from."""
    sources = [source for name in ("video", *PER_CLIP) if (source := getattr(options, name))]
    return [*sources, *filter(None, map(file_of, options.overrides))]


class Result:
    """A clip's video or frames, and beside it a hidden note of what made it.

    A video is put in place after all else, so it is finished once it exists. Frames appear one at a time, so their
    count is added to the note after the last.
    """

    def __init__(self, target: Path, options: argparse.Namespace) -> None:
        files = [file for each in sources_of(options) for file in files_of(each)]
        stamps = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
        overrides = {(each.node_type, each.name): each.text for each in options.overrides}
        settings = [*(getattr(options, name) for name in SETTINGS), *sorted(overrides.items())]
        settings += filter(None, (options.format, options.passes))
        made_from = options.workflow.read_bytes(), stamps, settings
        self.name, self._note = Name.parse(target), target.with_name(f".{target.name}.made")
        self._recipe = hashlib.sha256(repr(made_from).encode()).hexdigest()

    def is_finished(self) -> bool:
        """A result of other inputs or settings is neither passed off as this one nor overwritten."""
        if not (files := self.name.existing()):
            return False
        if not self._note.is_file():
            if not self.name.digits:
                return True
            problem = "has frames, but no note that says whether they are all there"
        else:
            recipe, _, count = self._note.read_text(encoding="utf-8", errors="replace").partition(" ")
            if recipe == self._recipe:
                return not self.name.digits or count == str(len(files))
            problem = "was made from other inputs or settings"
        raise ValueError(f"{self.name.path} {problem}. Delete it, or give another --out.")

    def _write_note(self, text: str) -> None:
        with atomic_write(self._note) as partial:
            partial.write_text(text, encoding="utf-8")

    def begin(self) -> None:
        self._write_note(self._recipe)

    def finish(self) -> None:
        if self.name.digits:
            self._write_note(f"{self._recipe} {len(self.name.existing())}")
