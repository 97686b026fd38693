"""The command line of tools/run.py. It is checked before anything is installed or started."""

import argparse
import os
import re
from pathlib import Path
from typing import NamedTuple

from ..environment import ROOT

WORKFLOWS = ROOT / "workflows"
TEST_MODEL = "test"
SHOT_OPTIONS = ("video", "depth", "mask", "edit", "body", "driver", "prompt", "seed", "out", "draft")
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
    add("--video", type=existing, metavar="FILE_OR_FOLDER", help="the clip, or many; by default the sample")
    add("--depth", type=existing, metavar="FILE_OR_FOLDER", help="its depth; by default Depth Anything 3 estimates it")
    add(
        "--depth-kind",
        choices=DEPTH_KINDS,
        default="auto",
        help="by default 16-bit PNG and EXR depth is distance, and a depth video is disparity",
    )
    add("--mask", type=existing, metavar="FILE_OR_FOLDER", help="the subject in white: a video or PNG frames")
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
    add("--out", type=Path, metavar="FILE", help="an .mp4, or for many clips a folder; by default in output/")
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
    if out := options.out:
        if options.video and options.video.is_dir():
            if out.is_file() or out.suffix.lower() == ".mp4":
                parser.error(f"--out must name a folder when --video does, not {out}")
        elif out.suffix.lower() != ".mp4" or out.is_dir():
            parser.error(f"--out must name an .mp4 file, not {out}")
        if out.exists() and any(given and out.samefile(given) for given in (options.video, options.depth)):
            parser.error(f"--out would overwrite the input {out}")
        parent = next(folder for folder in out.absolute().parents if folder.exists())
        if not parent.is_dir() or not os.access(parent, os.W_OK):
            parser.error(f"--out cannot be written in {parent}")
    return options
