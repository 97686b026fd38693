"""A folder of clips: what belongs to each, and which are finished."""

import argparse
import hashlib
from pathlib import Path

from wiw_core.depth.files import VIDEO_SUFFIXES

from .overrides import file_of
from .server import files_of

PER_CLIP = ("depth", "mask", "edit", "body", "driver")
SETTINGS = ("prompt", "seed", "model", "depth_kind")


def find_clips(folder: Path) -> list[Path]:
    clips = sorted(file for file in folder.iterdir() if file.suffix.lower() in VIDEO_SUFFIXES and file.name[0] != ".")
    if not clips:
        raise ValueError(f"{folder} has no {', '.join(VIDEO_SUFFIXES)} files.")
    stems = [clip.stem.casefold() for clip in clips]
    if twins := [clip.name for clip, stem in zip(clips, stems) if stems.count(stem) > 1]:
        raise ValueError(f"{' and '.join(twins[:2])} would give results of one name. Rename one.")
    return clips


def named_like(clip: Path, folder: Path) -> Path | None:
    return next(
        (each for each in sorted(folder.iterdir()) if clip.stem in (each.name, each.stem) and each != clip), None
    )


def options_for(clip: Path, options: argparse.Namespace) -> argparse.Namespace:
    """A folder of depth, edits or bodies has an entry named like each clip. A .txt beside the clip is its prompt."""
    own = argparse.Namespace(**vars(options) | {"video": clip})
    for name in PER_CLIP:
        if given := getattr(options, name):
            found = named_like(clip, given) if given.is_dir() else None
            if not found and name != "driver":  # one set of moves may drive every clip
                raise ValueError(f"--{name} must be a folder with an entry named {clip.stem}, for {clip.name}.")
            setattr(own, name, found or given)
    if (text := clip.with_suffix(".txt")).is_file():
        try:
            own.prompt = " ".join(text.read_text(encoding="utf-8-sig").split()) or options.prompt
        except UnicodeDecodeError as error:
            raise ValueError(f"{text.name} is not UTF-8 text. Save it as that.") from error
    return own


class Result:
    """A clip's video, and beside it a hidden note of what made it."""

    def __init__(self, target: Path, options: argparse.Namespace) -> None:
        sources = [source for name in ("video", *PER_CLIP) if (source := getattr(options, name))]
        sources += filter(None, map(file_of, options.overrides))
        stamps = [
            (file.name, file.stat().st_size, file.stat().st_mtime_ns) for each in sources for file in files_of(each)
        ]
        overrides = {(each.node_type, each.name): each.text for each in options.overrides}
        settings = [*(getattr(options, name) for name in SETTINGS), *sorted(overrides.items())]
        made_from = options.workflow.read_bytes(), stamps, settings
        self.target, self._note = target, target.with_name(f".{target.name}.made")
        self._recipe = hashlib.sha256(repr(made_from).encode()).hexdigest()

    def is_finished(self) -> bool:
        """A result of other inputs or settings is neither passed off as this one nor overwritten."""
        if self.target.exists() and self._note.is_file() and self._note.read_bytes() != self._recipe.encode():
            raise ValueError(f"{self.target} was made from other inputs or settings. Delete it, or give another --out.")
        return self.target.exists()

    def begin(self) -> None:
        self._note.parent.mkdir(parents=True, exist_ok=True)
        self._note.write_bytes(self._recipe.encode())
