"""The command line of tools/run.py. It is checked before anything is installed or started."""

import argparse
import os
from pathlib import Path

from ..environment import ROOT

WORKFLOWS = ROOT / "workflows"
TEST_MODEL = "test"
DEPTH_KINDS = {
    "auto": "auto",
    "distance": "distance",
    "disparity": "disparity",
    "near-white": "distance, near is white",
}


def _existing(text: str) -> Path:
    if not Path(text).exists():
        raise argparse.ArgumentTypeError(f"{text} does not exist")
    return Path(text).resolve()


def _workflow(text: str) -> Path:
    shipped = {path.stem: path for path in sorted(WORKFLOWS.glob("*.json"))}
    if text in shipped or Path(text).is_file():
        return shipped.get(text) or Path(text).resolve()
    raise argparse.ArgumentTypeError(f"{text} is neither a file nor one of: {', '.join(shipped)}")


def parse_options(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("workflow", nargs="?", default="rerender", type=_workflow, help="a shipped workflow's name, or a saved file")
    add("--video", type=_existing, metavar="FILE", help="the clip; by default the sample")
    add("--depth", type=_existing, metavar="FILE_OR_FOLDER", help="its depth; by default Depth Anything 3 estimates it")
    add(
        "--depth-kind",
        choices=DEPTH_KINDS,
        default="auto",
        help="by default 16-bit PNG and EXR depth is distance, and a depth video is disparity",
    )
    add("--edit", type=_existing, metavar="IMAGE", help="the clip's first frame, edited, for the edit workflow")
    add("--body", type=_existing, metavar="FILE_OR_FOLDER", help="the clip's person, as glTF or SMPL-X parameters")
    add("--driver", type=_existing, metavar="FILE_OR_FOLDER", help="the poses for motion_transfer, in the same form")
    add("--smplx-model", type=_existing, metavar="FILE", help="SMPLX_NEUTRAL.npz, for SMPL-X parameters")
    add("--prompt", metavar="TEXT", help="describes the clip; replaces the workflow's prompt")
    add("--seed", type=int, help="replaces the workflow's seed")
    add("--draft", action="store_true", help="geometry only, with no generative model")
    add("--model", metavar="NAME_OR_PATH", help="1.3b, 14b, a checkpoint, or 'test' for tiny random weights")
    add("--out", type=Path, metavar="FILE", help="an .mp4; by default a new file in output/")
    add("--comfyui", type=_existing, metavar="FOLDER", help="use this ComfyUI, its Python and its models")
    add("--models", type=_existing, metavar="FOLDER", help="use this ComfyUI models folder")
    options = parser.parse_args()

    if options.draft and options.model:
        parser.error("--draft uses no model, so it cannot go with --model")
    if options.video and not options.video.is_file():
        parser.error(f"--video must be a file, and {options.video} is not")
    if options.depth_kind != "auto" and not options.depth:
        parser.error("--depth-kind describes --depth, which is not given")
    if options.comfyui and not (options.comfyui / "main.py").is_file():
        parser.error(f"{options.comfyui} is not a ComfyUI folder: it has no main.py")
    if out := options.out:
        if out.suffix.lower() != ".mp4" or out.is_dir():
            parser.error(f"--out must name an .mp4 file, not {out}")
        if out.exists() and any(given and out.samefile(given) for given in (options.video, options.depth)):
            parser.error(f"--out would overwrite the input {out}")
        parent = next(folder for folder in out.absolute().parents if folder.exists())
        if not parent.is_dir() or not os.access(parent, os.W_OK):
            parser.error(f"--out cannot be written in {parent}")
    return options
