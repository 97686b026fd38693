"""Lint, types and all tests. The first use sets everything up. Further arguments go to pytest."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path


def main() -> None:
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    from tools.environment import ROOT, link_folder, set_up

    python = set_up("dev", "quality")
    with tempfile.TemporaryDirectory() as name:
        # The nodes import wiw_core through the pack's package, whose folder may have any name, so give it one.
        for part in ("nodes", "wiw_core"):
            link_folder(Path(name) / "pack" / part, ROOT / part)
        checks = {
            "lint": ["ruff", "check", "."],
            "format": ["ruff", "format", "--check", "."],
            "types": ["mypy"],
            "types of the nodes": ["mypy", "--package", "pack.nodes"],
            "tests": ["pytest", "-q", *sys.argv[1:]],
        }
        failed = []
        for title, command in checks.items():
            print(f"== {title}", flush=True)
            environment = {**os.environ, "MYPYPATH": name}
            if subprocess.run([python, "-m", *command], cwd=ROOT, env=environment).returncode:
                failed.append(title)
    if failed:
        raise SystemExit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
