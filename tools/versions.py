"""Run the command and a quick set of tests with the oldest or the newest libraries that an artist may have.

Start it with the Python to try: `python3.10 tools/versions.py oldest`, or `python3.13 tools/versions.py newest`.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

# What the oldest ComfyUI holds before the pack is installed: the libraries that it asks for, and another pack's
# OpenCV. A newer transformers would bring a newer safetensors than our floor.
OLDEST_HOST = (
    "transformers==4.50.3",
    "torch==2.5.0",
    "torchvision==0.20.0",
    "torchaudio==2.5.0",
    "opencv-contrib-python==4.6.0.66",
)
# Every reader and writer, the goldens, the solver, and the adapter in a real server.
QUICK_TESTS = (
    "tests/parity",
    "tests/backbone",
    "tests/camera",
    "tests/media",
    "tests/depth",
    "tests/tracking",
    "tests/scene",
    "tests/body/test_body_files.py",
    "tests/render/test_save.py",
    "tests/host/test_delivery.py",
    "tests/host/test_adapter.py",
    "tests/host/test_workflows.py",
)


def _installed(python: Path) -> dict[str, str]:
    listing = subprocess.check_output([python, "-m", "pip", "list", "--format", "json"])
    return {each["name"].lower(): each["version"] for each in json.loads(listing)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libraries", choices=("oldest", "newest"))
    options, for_pytest = parser.parse_known_args()
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    from tools import environment
    from wiw_core.files import cache_folder

    venv = cache_folder() / "venv-{}-{}.{}".format(options.libraries, *sys.version_info)
    if venv != environment.VENV:
        raise SystemExit(
            subprocess.run([sys.executable, *sys.argv], env=os.environ | {"WIW_VENV": str(venv)}).returncode
        )

    pins: list[str] = []
    if options.libraries == "oldest":
        floors = environment.requirements_in(environment.ROOT / "requirements.txt")
        pins = [*OLDEST_HOST, *(floor.replace(">=", "==") for floor in floors)]
        environment.make_venv()
        environment.install("oldest", pins)
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, str(environment.ROOT / "tools/run.py"), "--out", f"{folder}/shot.mp4"]
        subprocess.run([*command, "--model", "test"], check=True)
    python = environment.set_up("test")

    installed = _installed(python)
    replaced = [pin for pin in pins if installed.get(pin.split("==")[0].lower()) != pin.split("==")[1]]
    if replaced or sum(name.startswith("opencv") for name in installed) != 1:
        raise SystemExit(f"Installing the pack replaced {', '.join(replaced) or 'cv2'}.")
    raise SystemExit(environment.run_tests([*QUICK_TESTS, *for_pytest]))


if __name__ == "__main__":
    main()
