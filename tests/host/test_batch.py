"""tools/run.py on a folder of clips, with running servers."""

import subprocess
import sys
import threading

import numpy as np
import pytest

from support.media import encode, numbered, numbers, probe
from tools.environment import ROOT
from tools.headless.pool import run_all
from tools.headless.private import private_server
from tools.headless.server import Server, ServerLostError

NAMES = ("один", "two & a half", "three")


@pytest.fixture
def shots(tmp_path):
    for folder in ("clips", "depth/three"):
        (tmp_path / folder).mkdir(parents=True)
    for number, name in enumerate(NAMES):
        encode(tmp_path / "clips" / f"{name}.mp4", numbered(20)[number : 2 * number + 3])
        encode(tmp_path / "depth" / f"{name}.mkv", numbered(1).expand(number + 3, -1, -1, -1) * 0 + 128)
    (tmp_path / "depth/three.mkv").unlink()
    for frame in range(5):
        encode(tmp_path / f"depth/three/{frame}.png", numbered(1) * 0 + 128)
    return tmp_path


def run(shots, *arguments):
    given = ["--video", shots / "clips", "--depth", shots / "depth", "--out", shots / "out", *arguments]
    line = [sys.executable, ROOT / "tools/run.py", *map(str, given)]
    return subprocess.run(line, capture_output=True, text=True, encoding="utf-8")


@pytest.mark.slow
def test_clips_are_shared_among_servers_and_finished_ones_are_skipped(server, shots, tmp_path_factory):
    (shots / "clips/broken.mp4").write_bytes(b"not a video")
    np.save(shots / "depth/broken.npy", np.ones((2, 4, 4)))
    (shots / "clips/three.txt").write_bytes("\ufeffA numbered\r\nwall.".encode())
    with private_server(tmp_path_factory.mktemp("second")) as second:
        both, before = ("--server", server.url, "--server", second.url, "--draft"), len(server.request("/history"))
        first = run(shots, *both)
        assert first.returncode == 1 and "1 of 4 clips failed: broken.mp4" in first.stderr, first.stdout + first.stderr
        assert len(server.request("/history")) > before and second.request("/history")
        results = [shots / "out" / f"{name}_draft.mp4" for name in NAMES]
        assert [[numbers(probe(each).frames)[0], len(probe(each).frames)] for each in results] == [
            [0, 3],
            [1, 4],
            [2, 5],
        ]

        (shots / "clips/broken.mp4").unlink(), results[1].unlink()
        stamp, again = results[0].stat().st_mtime_ns, run(shots, *both)
        assert again.returncode == 0 and "2 of 3 clips are finished" in again.stdout
        assert results[1].exists() and results[0].stat().st_mtime_ns == stamp
        assert "made from other inputs or settings" in run(shots, *both, "--seed", 1).stderr
    without = run(shots, *both)
    assert without.returncode == 0 and "Going on without it" in without.stdout
    assert run(shots, "--server", server.url, "--model", "test").returncode == 0
    prompts = [
        node["inputs"].get("text")
        for job in server.request("/history?max_items=3").values()
        for node in job["prompt"][2].values()
    ]
    assert prompts.count("A numbered wall.") == 1 and len(list(shots.glob("out/*_test_noise.mp4"))) == 3


def test_a_clip_without_its_depth_is_named_before_anything_starts(shots):
    (shots / "depth/один.mkv").unlink()
    result = run(shots, "--draft")
    assert result.returncode == 1 and "an entry named один" in result.stderr and not result.stdout


def test_a_lost_servers_jobs_go_to_the_others_and_each_server_has_one_waiting():
    good, lost, together = Server("good"), Server("lost"), threading.Barrier(2, timeout=20)

    def job(server):
        if server is lost:
            raise ServerLostError("gone")
        return str(together.wait())

    assert run_all([lost, good], dict.fromkeys("abcdef", job)) == {}
    assert run_all([lost], dict.fromkeys("abc", job)).keys() == set("abc")
