"""tools/run.py in this process, against a server that renders nothing."""

import json
import signal
import sys

import pytest

from support.mock_comfy import mock_comfy
from tools.headless import command
from tools.headless.options import parse_options

NODES = {
    "clip": ("LoadVideo", {"file": "theirs.mp4"}),
    "scene": ("WiWEstimateDepth", {"video": ["clip", 0]}),
    "draft": ("WiWDraft", {"shot": ["scene", 0]}),
    "save draft": ("SaveVideo", {"video": ["draft", 0], "filename_prefix": "wiw/world_draft"}),
    "text": ("WiWLoadTake", {"file": "earlier.take.safetensors [output]"}),
    "take": ("WiWSampler", {"shot": ["scene", 0], "prompt": ["text", 0]}),
    "finish": ("WiWFinish", {"frames": ["take", 0]}),
    "save": ("SaveVideo", {"video": ["finish", 0], "filename_prefix": "wiw/world_a"}),
}


@pytest.fixture
def comfy():
    with mock_comfy() as mock:
        yield mock


@pytest.fixture
def workflow(tmp_path):
    """Writes the workflow, with further nodes before its own."""

    def write(**more):
        nodes = {key: {"class_type": kind, "inputs": inputs} for key, (kind, inputs) in (more | NODES | more).items()}
        (tmp_path / "flow.json").write_text(json.dumps(nodes))

    write()
    return write


@pytest.fixture
def run(comfy, workflow, tmp_path, monkeypatch, capsys):
    """Returns all that the command said, with its error. It runs in `tmp_path`, which holds clip.mp4."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WIW_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(command, "ROOT", tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    (tmp_path / "clip.mp4").write_text("clip")

    def call(*arguments, generate=True):
        monkeypatch.setattr(command.Server, "has_gpu", lambda _: generate)
        monkeypatch.setattr(sys, "argv", ["run.py", "flow.json", *map(str, arguments), "--server", comfy.url])
        error = ""
        try:
            command.run(parse_options(""))
        except SystemExit as stop:
            error = str(stop.code)
        return "".join(capsys.readouterr()) + error

    return call


@pytest.fixture
def tree(tmp_path):
    """The files in a folder and below, with their text."""

    def read(folder="out"):
        files = (file for file in (tmp_path / folder).rglob("*") if file.is_file() and file.suffix != ".made")
        return {file.relative_to(tmp_path / folder).as_posix(): file.read_text() for file in files}

    return read


@pytest.fixture
def make(tmp_path):
    """Writes files that hold their own names."""

    def write(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(name)

    return write
