"""Run a workflow in a real ComfyUI with no browser. The first use sets everything up."""

import sys
from pathlib import Path


def main() -> None:
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    from tools import environment
    from tools.headless.options import parse_options

    options = parse_options(__doc__)
    environment.continue_in(environment.python_of(options.comfyui) if options.comfyui else environment.set_up())
    from tools.headless.command import run

    run(options)


if __name__ == "__main__":
    main()
