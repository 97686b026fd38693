"""What Windows does differently to tools/run.py, rehearsed on any system."""

import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tools.environment import ROOT
from tools.headless import delivery, private, server, staging
from tools.headless.names import Name

# As a virtual environment's python.exe does on Windows, the first process only starts the real one and waits.
LAUNCHED_SERVER = """
import http.server, json, os, subprocess, sys
if "--real" not in sys.argv:
    sys.exit(subprocess.call([sys.executable, *sys.argv, "--real"]))

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"pid": os.getpid()}).encode())

http.server.HTTPServer(("127.0.0.1", int(sys.argv[sys.argv.index("--port") + 1])), Handler).serve_forever()
"""


def test_the_real_server_behind_a_launcher_has_let_go_of_its_folder_by_the_end(tmp_path):
    (tmp_path / "main.py").write_text(LAUNCHED_SERVER)
    with private.private_server(tmp_path, tmp_path, pack=None) as running:
        real = psutil.Process(running.request("/")["pid"])
        assert real.ppid() != os.getpid() and any(file.path.endswith("comfyui.log") for file in real.open_files())
    try:
        alive = real.status() != psutil.STATUS_ZOMBIE
        real.kill()
    except psutil.NoSuchProcess:
        alive = False
    assert not alive


def test_a_name_outside_the_pipes_code_page_is_still_printed(tmp_path):
    (workflow := tmp_path / "镜头.json").write_text("{}")
    (tmp_path / "main.py").touch()
    line = [sys.executable, ROOT / "tools/run.py", workflow, "--comfyui", tmp_path]
    environment = {**os.environ, "PYTHONIOENCODING": "cp1252", "WIW_CACHE": str(tmp_path)}
    result = subprocess.run(line, capture_output=True, env=environment)
    assert rb"\u955c\u5934.json" in result.stdout and b"did not start" in result.stderr


@pytest.mark.parametrize(
    ("out", "old", "new"),
    [
        ("shot.mp4", ["shot.mp4"], ["shot_2.mp4"]),
        ("shot.#.png", ["shot.0.png", "shot.1.png"], ["shot_2.0.png", "shot_2.1.png"]),
    ],
)
def test_a_render_is_kept_when_a_player_holds_the_old_one(tmp_path, monkeypatch, out, old, new):
    (hidden := tmp_path / "hidden").mkdir()
    for number, name in enumerate(old):
        (tmp_path / name).write_text("old")
        (hidden / str(number)).write_text("new")
    replace = Path.replace

    def unless_held(source, target):
        if tmp_path / old[-1] in (source, target):
            raise PermissionError(13, "The process cannot access the file")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", unless_held)
    arrived = {number: hidden / str(number) for number in range(len(old))}
    assert "is in use" in delivery._commit(Name.parse(tmp_path / out), arrived, hidden)
    found = {file.name: file.read_text() for file in tmp_path.glob("shot*")}
    assert found == dict.fromkeys(old, "old") | dict.fromkeys(new, "new")


def test_a_folder_on_a_network_drive_is_copied_since_no_junction_leads_there(tmp_path, monkeypatch):
    (source := tmp_path / "depth").mkdir()
    (source / "1.png").write_text("frame")
    monkeypatch.setattr(staging, "is_on_a_share", lambda folder: True)
    ours = server.Server("", tmp_path / "base")
    staged = Path(ours.base, "input", ours.stage(source))
    assert (staged / "1.png").read_text() == "frame" and not staged.samefile(source)
    with pytest.raises(server.RunError, match="--models"):
        ours.stage(source, "models/diffusion_models")
