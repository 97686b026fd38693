"""Run a workflow in a real ComfyUI with no browser. The first use sets everything up."""

import io
import signal
import sys
from pathlib import Path


def main() -> None:
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    from tools import environment
    from tools.headless.options import parse_options

    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows has a code page that lacks most characters
        sys.stdout.reconfigure(errors="backslashreplace")
    options = parse_options(__doc__)
    python = environment.python_of(options.comfyui) if options.comfyui else environment.set_up()
    # On Windows this process waits for the one that does the work. Ctrl+C reaches both, and must not make this one
    # kill the other before it has stopped its server.
    handler = signal.signal(signal.SIGINT, lambda *_: None)
    environment.continue_in(python)
    signal.signal(signal.SIGINT, handler)
    from tools.headless.check_setup import check_setup
    from tools.headless.command import run

    (check_setup if options.check_setup else run)(options)


if __name__ == "__main__":
    main()
