"""The host's input and model folders. Names from a workflow never lead outside them."""

import contextlib
import shutil
import sys
import urllib.parse
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path, PureWindowsPath

import folder_paths

from ...wiw_core.backbone.catalogue import ModelSource
from ...wiw_core.backbone.files import find_checkpoints
from ...wiw_core.files import atomic_write
from ...wiw_core.media.sequence import FRAME_SUFFIXES, existing, sequences_among

MODEL_FOLDER, SMPLX_FOLDER = "diffusion_models", "smplx"
LEGACY_FOLDERS = ("unet", "clip")  # older names, which the host still searches, and may list first
IN_OUTPUT = " [output]"  # the host's own mark
MAX_LISTED_SEQUENCES = 32  # a folder with more is a heap of pictures, which would swamp the list


def _inside(root: Path, name: str) -> Path:
    """Links that the artist has put in the folder are followed; names that climb out of it are refused."""
    parts = PureWindowsPath(name)  # reads both kinds of slash, as workflows travel between systems
    if not parts.parts or parts.anchor or any(not part.strip(". ") or ":" in part for part in parts.parts):
        raise ValueError(f"{name!r} must be a name inside ComfyUI's {root.name} folder.")
    return root.joinpath(*parts.parts)


def input_path(name: str) -> Path:
    return _inside(Path(folder_paths.get_input_directory()), name)


def input_names(suffixes: Collection[str], sequence_suffixes: Collection[str] = ()) -> list[str]:
    """Files in the input folder and below. A subfolder of numbered frames is listed once, as the folder.

    If it holds more than one sequence, each is listed too, as in shot/v2.####.exr.
    """
    root = Path(folder_paths.get_input_directory())
    files, _ = folder_paths.recursive_search(str(root), excluded_dir_names=[".git"])
    names, frames = set(), defaultdict(list)
    for path in (Path(file) for file in files if Path(file).suffix.lower() in suffixes):
        is_frame = path.parent.name and path.suffix.lower() in sequence_suffixes
        names.add(path.parent if is_frame else path)
        if is_frame and path.suffix.lower() in FRAME_SUFFIXES:
            frames[path.parent].append(path)
    for folder, inside in frames.items():
        if len(sequences := sequences_among(inside)) <= MAX_LISTED_SEQUENCES:
            names.update(folder / each for each in sequences)
    return sorted(name.as_posix() for name in names)


def saved_names(ending: str) -> list[str]:
    """Files in the output folder, marked as such, and then in the input folder."""
    return [
        Path(file).as_posix() + mark
        for root, mark in ((folder_paths.get_output_directory(), IN_OUTPUT), (folder_paths.get_input_directory(), ""))
        for file in sorted(folder_paths.recursive_search(root, excluded_dir_names=[".git"])[0])
        if file.lower().endswith(ending)
    ]


def saved_path(name: str) -> Path:
    if name.endswith(IN_OUTPUT):
        return _inside(Path(folder_paths.get_output_directory()), name.removesuffix(IN_OUTPUT))
    return input_path(name)


def offer_input(file: Path, name: str) -> None:
    """Put a file where Load Video can list it, unless one of that name is there. A read-only folder goes without."""
    with contextlib.suppress(OSError):
        if not (target := input_path(name)).exists():
            with atomic_write(target) as partial:
                shutil.copyfile(file, partial)


def _model_roots(folder: str = MODEL_FOLDER) -> list[Path]:
    return [root for root in map(Path, folder_paths.get_folder_paths(folder)) if root.is_dir()]


def add_model_folders() -> None:
    folder_paths.add_model_folder_path(SMPLX_FOLDER, str(Path(folder_paths.models_dir) / SMPLX_FOLDER))


def smplx_names() -> list[str]:
    roots = _model_roots(SMPLX_FOLDER)
    return sorted({path.relative_to(root).as_posix() for root in roots for path in root.rglob("*.npz")})


def smplx_path(name: str) -> Path:
    return checkpoint_path(name, SMPLX_FOLDER)


def checkpoint_names() -> list[str]:
    return sorted({path.relative_to(root).as_posix() for root in _model_roots() for path in find_checkpoints(root)})


def find_model(name: str, folder: str = MODEL_FOLDER) -> Path | None:
    return next((path for root in _model_roots(folder) if (path := _inside(root, name)).exists()), None)


def checkpoint_path(name: str, folder: str = MODEL_FOLDER) -> Path:
    if path := find_model(name, folder):
        return path
    advice = "Press Download models on Load Model, or choose a model that you have."
    if folder != MODEL_FOLDER:
        advice = "The workflow's note says what to download."
    raise ValueError(f"There is no {name} in models/{folder}. {advice}")


def download_folder(source: ModelSource) -> Path:
    """The folder that holds an unfinished copy of the model, or else the host's first choice for its kind."""
    if path := find_model(source.name, source.folder):
        return path.parent
    roots = [Path(root) for root in folder_paths.get_folder_paths(source.folder)]
    return next((root for root in roots if root.name not in LEGACY_FOLDERS), roots[0])


def fingerprint(path: Path) -> list[tuple[str, int, int]]:
    """Changes whenever the file, or any file in the folder, does. A pattern stands for its folder."""
    path = existing(path)
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]


def output_stem(prefix: str) -> Path:
    """A new numbered name in the output folder, with no suffix. The host refuses prefixes that leave the folder."""
    folder, name, counter, _, _ = folder_paths.get_save_image_path(prefix, folder_paths.get_output_directory())
    return Path(folder) / f"{name}_{counter:05}_"


def temp_path(name: str) -> Path:
    """The browser can fetch it from /view with the type "temp"."""
    (folder := Path(folder_paths.get_temp_directory())).mkdir(parents=True, exist_ok=True)
    return folder / name


def cache_folder() -> Path:
    """Unlike the temp folder, it outlasts a restart, and the server does not serve it."""
    return Path(folder_paths.get_system_user_directory("cache")) / "world-in-world"


def serve_under_a_plain_name(web: Path) -> None:
    """The host serves a pack's scripts under its folder's name, which fails if that has a space or an accent."""
    folders = sys.modules["nodes"].EXTENSION_WEB_DIRS
    for name in [name for name, folder in folders.items() if urllib.parse.quote(name) != name and web.samefile(folder)]:
        folders["world-in-world"] = folders.pop(name)
