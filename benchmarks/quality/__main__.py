"""Run clips along standard paths, and print the paper's measures beside its own. The first use sets everything up."""

import argparse
import sys
from pathlib import Path

from tools import environment
from tools.headless.options import add_model_options, existing

from .protocol import FRAMES, PATHS


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.quality", description=__doc__)
    add = parser.add_argument
    add("folder", type=existing, help="clips laid out as DAVIS or OpenVid-1M, or pairs with a true second view")
    add("--out", type=Path, metavar="FOLDER", help="for videos and scores; a run goes on from what is there")
    add("--ablations", action="store_true", help="also run the variants of Table 2")
    add("--paths", nargs="+", choices=PATHS, default=list(PATHS), metavar="PATH", help=f"of: {', '.join(PATHS)}")
    add("--clips", type=int, default=0, metavar="N", help="only the first N, by name")
    add("--frames", type=int, default=FRAMES, metavar="N", help="of each clip, from its start")
    add("--no-lpips", action="store_true", help="leave out LPIPS, which downloads 0.5 GB")
    add("--no-da3", action="store_true", help="estimate cameras with the solver alone")
    add_model_options(parser)
    options = parser.parse_args()
    if options.draft and (options.model or options.ablations):
        parser.error("--draft uses no model, so it cannot go with --model or --ablations")
    if options.frames < 2 or options.clips < 0:
        parser.error("--frames must be at least 2, and --clips cannot be negative")
    python = environment.python_of(options.comfyui) if options.comfyui else environment.set_up("quality")
    environment.continue_in(python, ["-m", "benchmarks.quality", *sys.argv[1:]])
    try:
        from .run import run
    except ModuleNotFoundError as error:
        raise SystemExit(f"error: {python} lacks {error.name}. Install requirements-quality.txt with it.") from None

    run(options)


if __name__ == "__main__":
    main()
