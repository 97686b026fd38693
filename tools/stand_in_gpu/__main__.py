"""Run tools/run.py against a private ComfyUI that has the stand-in GPU and the tiny random models."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from ..environment import ROOT
from ..headless.session import plain_errors
from .modes import MODES, Card
from .server import stand_in_server


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.stand_in_gpu", description=__doc__)
    modes = "; ".join(f"{name}: {meaning}" for name, meaning in MODES.items())
    parser.add_argument("--mode", choices=MODES, default=Card.mode, help=modes)
    parser.add_argument("--gib", type=float, default=Card.gib, help="the card's memory")
    parser.add_argument("arguments", nargs="*", help="for tools/run.py, after --; give --model test or --draft")
    options = parser.parse_args()
    with (
        plain_errors(),
        tempfile.TemporaryDirectory(prefix="wiw-") as base,
        stand_in_server(Path(base), Card(options.mode, options.gib)) as server,
    ):
        print(f"The stand-in GPU plays {MODES[options.mode]}.", flush=True)
        return subprocess.call([sys.executable, ROOT / "tools/run.py", *options.arguments, "--server", server.url])


if __name__ == "__main__":
    sys.exit(main())
