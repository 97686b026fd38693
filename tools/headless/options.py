"""The command line of tools/run.py. It is checked before anything is installed or started."""

import argparse
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from wiw_core.media.sequence import FRAME_SUFFIXES, is_pattern

from ..environment import ROOT
from .names import BY_CHOICE, BY_SUFFIX, FORMATS, NUMBERED, OUT_FORMS, PASSES, Format, Name
from .sources import files_of, frames_of, is_picture

WORKFLOWS = ROOT / "workflows"
TEST_MODEL = "test"
INPUT_OPTIONS = ("video", "depth", "mask", "edit", "body", "driver")
SHOT_OPTIONS = (*INPUT_OPTIONS, "prompt", "seed", "out", "format", "passes", "draft")
USUAL_SUFFIXES = (".mp4", ".mov", ".mkv", ".webm", ".avi", ".m4v", ".mts", ".m2ts", ".mxf")  # of clips
# An --out that ends in one of these is meant as a file, whether or not we write that kind.
FILE_SUFFIXES = (*USUAL_SUFFIXES, *FRAME_SUFFIXES, ".gif", ".dpx")
DEPTH_KINDS = {
    "auto": "auto",
    "distance": "distance",
    "disparity": "disparity",
    "near-white": "distance, near is white",
}


class Override(NamedTuple):
    """One --set. Its value stays text until the node's schema gives its type."""

    node_type: str
    name: str
    text: str

    def __str__(self) -> str:
        return f"--set {self.node_type}.{self.name}={self.text}"


def parse_override(text: str) -> Override:
    if not (parts := re.fullmatch(r"([^.=]+)\.([^=]+)=(.*)", text, re.DOTALL)):
        raise argparse.ArgumentTypeError(f"{text} is not NODE_TYPE.INPUT=VALUE, as in WiWEstimateDepth.resolution=504")
    return Override(*parts.groups())


def existing(text: str) -> Path:
    if not Path(text).exists():
        raise argparse.ArgumentTypeError(f"{text} does not exist")
    return Path(text).resolve()


def _existing_or_pattern(text: str) -> Path:
    if not is_pattern(text):
        return existing(text)
    try:
        frames_of(pattern := Path(text).resolve())
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from error
    return pattern


def names_a_file(out: Path | None) -> bool:
    """Whether --out is for one result, and not a folder for many."""
    return out is not None and out.suffix.lower() in FILE_SUFFIXES


def out_format(options: argparse.Namespace) -> Format | None:
    return BY_SUFFIX.get(options.out.suffix.lower()) if options.out else None


def _check_out(options: argparse.Namespace) -> None:
    """Names that depend on the workflow or on the server are checked later, still before any rendering."""
    out, name = options.out, Name.parse(options.out)
    is_folder = options.video is not None and options.video.is_dir()
    inputs = [given for option in (*INPUT_OPTIONS, "workflow") if (given := getattr(options, option))]
    given_files = {file.resolve() for each in inputs for file in (files_of(each) if is_pattern(each) else [each])}
    if clash := next((file for file in name.existing() if file.resolve() in given_files), None):
        raise ValueError(f"--out would overwrite the input {clash}")
    if is_folder and not names_a_file(out):
        if out.is_file():
            raise ValueError(f"--out must name a folder when --video has many clips, not {out}")
    elif is_folder and not any(map(is_picture, options.video.iterdir())):
        raise ValueError(f"--out must name a folder when --video is a folder of clips, not {out}")
    elif not (wanted := out_format(options)) or out.is_dir():
        raise ValueError(f"--out must be named like {OUT_FORMS}, not {out}")
    elif wanted.suffix in NUMBERED and not name.digits:
        raise ValueError(f"--out needs a place for the frame number, as in {name.as_frames(name.ending).path}")
    else:
        chosen = {f"--format {options.format}": FORMATS[options.format]} if options.format else {}
        for each in options.overrides:
            if (each.node_type, each.name) == ("WiWSaveShot", "format") and each.text in BY_CHOICE:
                chosen = {str(each): BY_CHOICE[each.text]}
        for option, format in chosen.items():
            if format.suffix != wanted.suffix:
                raise ValueError(f"{option} writes {format.suffix} files, so it cannot go with --out {out}")
    parent = next(
        folder for folder in (out.absolute(), *out.absolute().parents)[names_a_file(out) :] if folder.exists()
    )
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise ValueError(f"--out cannot be written in {parent}")


def _workflow(text: str) -> Path:
    shipped = {path.stem: path for path in sorted(WORKFLOWS.glob("*.json"))}
    if text in shipped or Path(text).is_file():
        return shipped.get(text) or Path(text).resolve()
    raise argparse.ArgumentTypeError(f"{text} is neither a file nor one of: {', '.join(shipped)}")


def _comfyui(text: str) -> Path:
    if not (existing(text) / "main.py").is_file():
        raise argparse.ArgumentTypeError(f"{text} is not a ComfyUI folder: it has no main.py")
    return existing(text)


def _address(text: str) -> str:
    if not re.fullmatch(r"(https?://)?[\w.:\[\]-]+(/[\w./-]*)?", text):
        raise argparse.ArgumentTypeError(f"{text} is not an address such as http://127.0.0.1:8188")
    return (text if "://" in text else f"http://{text}").rstrip("/")


def add_model_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--draft", action="store_true", help="geometry only, with no generative model")
    add("--model", metavar="NAME_OR_PATH", help="1.3b, 14b, a checkpoint, or 'test' for tiny random weights")
    add("--comfyui", type=_comfyui, metavar="FOLDER", help="use this ComfyUI, its Python and its models")
    add("--models", type=existing, metavar="FOLDER", help="use this ComfyUI models folder")


def parse_options(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("workflow", nargs="?", default="rerender", type=_workflow, help="a shipped workflow's name, or a saved file")
    source: dict[str, Any] = {"type": _existing_or_pattern, "metavar": "FILE_OR_FOLDER"}
    add("--video", **source, help="the clip, its frames (a folder, or shot.####.exr), or a folder of many clips")
    add("--depth", **source, help="its depth; by default Depth Anything 3 estimates it")
    add(
        "--depth-kind",
        choices=DEPTH_KINDS,
        default="auto",
        help="by default 16-bit PNG and EXR depth is distance, and a depth video is disparity",
    )
    add("--mask", **source, help="the subject's mask: a video, frames or one image")
    add("--edit", type=existing, metavar="IMAGE", help="the clip's first frame, edited, for the edit workflow")
    add("--body", type=existing, metavar="FILE_OR_FOLDER", help="the clip's person, as glTF or SMPL-X parameters")
    add("--driver", type=existing, metavar="FILE_OR_FOLDER", help="the poses for motion_transfer, in the same form")
    add("--smplx-model", type=existing, metavar="FILE", help="SMPLX_NEUTRAL.npz, for SMPL-X parameters")
    add("--prompt", metavar="TEXT", help="describes the clip; replaces the workflow's prompt")
    add("--seed", type=int, help="replaces the workflow's seed")
    add(
        "--set",
        type=parse_override,
        action="append",
        default=[],
        dest="overrides",
        metavar="NODE_TYPE.INPUT=VALUE",
        help="sets a widget on every node of that type, and wins over the other options; repeat for more",
    )
    add("--out", type=Path, metavar="FILE", help=f"{OUT_FORMS}, or for many clips a folder; by default in output/")
    add("--format", choices=FORMATS, help="by default the one that the extension of --out stands for, or h264")
    add("--passes", choices=PASSES, nargs="?", const="layers", help="also the matte, depth, ST map and camera, as EXR")
    add("--server", type=_address, action="append", metavar="URL", help="use this running ComfyUI; repeat for more")
    add("--check-setup", action="store_true", help="test this machine and its models, and print a report")
    add_model_options(parser)
    options = parser.parse_args()

    for name in SHOT_OPTIONS if options.check_setup else ():
        if getattr(options, name) != parser.get_default(name):
            parser.error(f"--check-setup runs on the sample and writes no video, so it cannot go with --{name}")
    if options.draft and options.model:
        parser.error("--draft uses no model, so it cannot go with --model")
    if options.server and (options.comfyui or options.models):
        parser.error("--server has its own ComfyUI and models, so it cannot go with --comfyui or --models")
    if options.depth_kind != "auto" and not options.depth:
        parser.error("--depth-kind describes --depth, which is not given")
    try:
        if options.out:
            _check_out(options)
    except ValueError as error:
        parser.error(str(error))
    return options
