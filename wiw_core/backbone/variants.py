"""Refuse the LingBot-World checkpoints that have the right tensors but cannot work with this sampler.

Shapes cannot tell them from causal-fast, so this reads what does differ: names, metadata and config.json.
"""

import contextlib
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PureWindowsPath

from .catalogue import LINGBOT
from .files import SINGLE_NAMES, SUBFOLDERS, read_json

CAUSAL_FAST = "causal-fast"
PRETRAIN = "the causal-pretrain model, which needs 40 guided steps"
BIDIRECTIONAL = "a bidirectional model, which cannot generate chunk by chunk"
VERSION_1 = "LingBot-World version 1, which was trained for another sampler"

# Searched for in order, in a name's lower-case words. A common word such as "pretrain", "bid" or "v1" counts only
# after a word that the released names have.
_AFTER_MODEL = r"\b(ling ?bot( ?world)?( ?v?2( 0)?)?|14 ?b|1 3 ?b)"
NAME_PATTERNS = {
    PRETRAIN: rf"\bcausal ?pre ?train|{_AFTER_MODEL} pretrain\b|^transformer causal$",
    BIDIRECTIONAL: rf"{_AFTER_MODEL} (bid|bidir|bi ?directional)\b|\b(high|low) noise model\b|^bidirectional$",
    VERSION_1: r"\bling ?bot ?(world ?)?(v1|1 0|base (cam|act))\b|\bling ?bot ?world ?(fast|base)\b(?!.*\bv2\b)",
    CAUSAL_FAST: r"\bcausal ?fast\b",
}
# The classes that the authors' code and its ports build each model with.
CLASSES = {"WanModelCausal": PRETRAIN, "WanModel": BIDIRECTIONAL, "LingBotWorldTransformer3DModel": BIDIRECTIONAL}
VARIANT_KEY = "lingbot_variant"  # in the metadata of a converted file
NAME_KEYS = (VARIANT_KEY, "general.name", "general.basename", "general.source.url", "modelspec.title", "name", "title")
MAX_PARENTS = 4  # as far up as the repository's name is in Hugging Face's cache
REPOSITORY_FOLDER = re.compile(r"(.*--|robbyant.)?lingbot", re.IGNORECASE)
MODEL_FOLDERS = ("diffusion_models", "unet")  # the folders above these are ComfyUI's, and say nothing of one model

Clue = tuple[str, str]  # a variant, and what shows it


def _variant_in(name: str) -> str | None:
    words = " ".join(re.findall(r"[a-z0-9]+", name.lower()))
    return next((variant for variant, pattern in NAME_PATTERNS.items() if re.search(pattern, words)), None)


def _clues(names: Iterable[tuple[str, str]]) -> list[Clue]:
    return [(variant, f'{where} "{name}"') for where, name in names if (variant := _variant_in(name))]


def _nearest_folder_clue(path: Path) -> list[Clue]:
    """The checkpoint's own folder may have any name. One further up counts only if it is named as a repository is."""
    parents = itertools.takewhile(lambda name: name not in MODEL_FOLDERS, (parent.name for parent in path.parents))
    names = [name for name in itertools.islice(parents, MAX_PARENTS) if name not in SUBFOLDERS]
    counted = [*names[:1], *(name for name in names[1:] if REPOSITORY_FOLDER.match(name))]
    return _clues(("the folder name", name) for name in counted)[:1]


def _config_clues(files: Sequence[Path]) -> Iterator[Clue]:
    if len(files) == 1 and files[0].name not in SINGLE_NAMES and "-of-" not in files[0].name:
        return  # a config.json beside a file with a name of its own may be another model's
    folder = files[0].parent
    for file in (place / "config.json" for place in (folder, folder.parent)[: 1 + (folder.name in SUBFOLDERS)]):
        with contextlib.suppress(ValueError, OSError):
            config = read_json(file)
            if "control_type" in config:  # version 2 has no such setting
                yield VERSION_1, f"the control_type in {file}"
            if variant := CLASSES.get(name := str(config.get("_class_name"))):
                yield variant, f'the class "{name}" in {file}'
            for part in reversed(PureWindowsPath(str(config.get("_name_or_path", ""))).parts):
                if clues := _clues([(f"{file}, which names", part)]):
                    yield clues[0]
                    break


def require_causal_fast(path: Path, files: Sequence[Path] = (), metadata: dict[str, str] | None = None) -> bool:
    """Raises ValueError for another variant. Returns whether anything shows that this one is causal-fast.

    The file's own name and metadata decide first, and then the nearest folder that names a variant. config.json
    comes last, because a distilled model often keeps the config of the model that it was made from.
    """
    first = files[0] if files else path
    places = list(dict.fromkeys((first.absolute(), first.parent.resolve() / first.name, first.resolve())))
    own = [("the name", place.name) for place in places]
    own += [(f"the metadata's {key}", metadata[key]) for key in NAME_KEYS if metadata and key in metadata]
    clues = (
        _clues(own)
        or [clue for place in places for clue in _nearest_folder_clue(place)]
        or (list(_config_clues(files)) if files else [])
    )
    for variant, shown_by in clues:
        if variant != CAUSAL_FAST:
            remedy = "" if shown_by.startswith("the metadata") else " If it is one of those, give it that name."
            usable = " or ".join(source.name for source in LINGBOT.values())
            raise ValueError(f"{path} is {variant}, going by {shown_by}. Use {usable}.{remedy}")
    return bool(clues)
