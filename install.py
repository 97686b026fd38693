"""Install the pack's requirements into the Python that runs this file. ComfyUI-Manager runs it by itself.

The torch, NumPy and OpenCV that are there stay as they are. A requirements file cannot promise that: four packages
provide `cv2` and overwrite each other's files, and the newest of them would also replace NumPy 1 with NumPy 2.
"""

import importlib.metadata
import importlib.util
import subprocess
import sys
from pathlib import Path


def main() -> None:
    wanted = ["-r", str(Path(__file__).with_name("requirements.txt"))]
    if importlib.util.find_spec("numpy"):
        wanted.append(f"numpy=={importlib.metadata.version('numpy')}")
    if not importlib.util.find_spec("cv2"):
        wanted.append("opencv-python-headless")
    raise SystemExit(subprocess.run([sys.executable, "-m", "pip", "install", *wanted, *sys.argv[1:]]).returncode)


if __name__ == "__main__":
    main()
