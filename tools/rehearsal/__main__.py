"""Rehearse a first run: write random weights of the real sizes, download them from a mock hub, and rerender a clip.

It needs 30 GB of disk while it runs, and keeps half of that for the next time. The picture is noise.
"""

import argparse
import signal
import sys
from pathlib import Path

from .. import environment
from ..headless.options import existing


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.rehearsal", description=__doc__)
    add = parser.add_argument
    sample, cache = environment.ROOT / "sample" / "video.mp4", environment.cache_folder() / "rehearsal"
    add("--video", type=existing, default=sample, metavar="FILE", help="the clip; by default the sample")
    add("--frames", type=int, default=13, help="how many of its first frames to use, by default 13; 0 uses all")
    add("--cache", type=Path, default=cache, metavar="FOLDER", help="keeps the random weights, and the result")
    add("--set", action="append", default=[], metavar="NODE_TYPE.INPUT=VALUE", help="passed on to tools/run.py")
    options = parser.parse_args()
    if options.frames < 0:
        parser.error("--frames cannot be negative")
    options.cache = options.cache.absolute()
    environment.continue_in(environment.set_up(), ["-m", "tools.rehearsal", *sys.argv[1:]])
    from .rehearse import rehearse

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the downloaded copies are removed
    if not rehearse(options):
        raise SystemExit("The rehearsal failed.")


if __name__ == "__main__":
    main()
