"""What the pack asks of an artist's Python. tools/versions.py rehearses the real installation."""

import importlib.util
import subprocess
import sys

import pytest

import install
from tools.environment import ROOT, requirements_in
from wiw_core import read_camera
from wiw_core.depth.files import read_depth

FORMAT_LIBRARIES = ("OpenEXR", "pygltflib", "gguf")


@pytest.mark.parametrize("has_opencv", [True, False])
def test_installing_keeps_numpy_and_adds_opencv_only_if_there_is_none(monkeypatch, has_opencv):
    import numpy

    commands, find = [], importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: find(name) if has_opencv or name != "cv2" else None)
    monkeypatch.setattr(subprocess, "run", lambda line: commands.append(line) or subprocess.CompletedProcess(line, 3))
    with pytest.raises(SystemExit, match="3"):
        install.main()
    assert f"numpy=={numpy.__version__}" in commands[0] and ("opencv-python-headless" in commands[0]) != has_opencv
    assert not any(line.startswith(("torch", "opencv")) for line in requirements_in(ROOT / "requirements.txt"))


def test_a_format_whose_library_is_missing_says_how_to_get_it(monkeypatch, tmp_path):
    for name in FORMAT_LIBRARIES:
        monkeypatch.setitem(sys.modules, name, None)
    for name, read, library in (("a.exr", read_depth, "OpenEXR"), ("a.glb", read_camera, "pygltflib")):
        (tmp_path / name).write_bytes(b"glTF")
        with pytest.raises(ImportError, match=rf"needs the {library} library.*install\.py"):
            read(tmp_path / name)


def test_no_module_needs_a_format_library_to_load():
    modules = [".".join(file.relative_to(ROOT).with_suffix("").parts) for file in (ROOT / "wiw_core").rglob("*.py")]
    script = f"import sys; sys.modules.update(dict.fromkeys({FORMAT_LIBRARIES})); import {', '.join(modules)}"
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == 0
