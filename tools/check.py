"""Lint, types and the tests. The first use sets everything up. Further arguments, such as --slow, go to pytest."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path


def main() -> None:
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    from tools.environment import ROOT, link_folder, run_tests, set_up

    python = set_up("test", "dev", "quality")
    with tempfile.TemporaryDirectory() as name:
        # The nodes import wiw_core through the pack's package, whose folder may have any name, so give it one.
        for part in ("nodes", "wiw_core"):
            link_folder(Path(name) / "pack" / part, ROOT / part)
        checks = {
            "lint": ["ruff", "check", "."],
            "format": ["ruff", "format", "--check", "."],
            "types": ["mypy"],
            "types of the nodes": ["mypy", "--package", "pack.nodes"],
        }
        failed = []
        for title, command in checks.items():
            print(f"== {title}", flush=True)
            if subprocess.run([python, "-m", *command], cwd=ROOT, env={**os.environ, "MYPYPATH": name}).returncode:
                failed.append(title)
    print("== tests", flush=True)
    if run_tests(sys.argv[1:]):
        failed.append("tests")
    if failed:
        raise SystemExit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
