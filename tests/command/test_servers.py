"""Servers that die, and what is left on them."""

import subprocess
import sys
import threading

from support.mock_comfy import mock_comfy
from tools.environment import ROOT


def test_a_rerun_goes_on_without_a_dead_server(run, comfy, make, tree):
    make("in/a.mp4", "in/b.mp4")
    with mock_comfy() as dead:
        pass
    assert "Going on without it" in run("--video", "in", "--out", "out", "--server", dead.url)
    assert tree().keys() == {"a.mp4", "b.mp4"}
    comfy.is_down = True
    assert run("--server", dead.url).count("does not answer") == 2


def test_one_shot_moves_to_the_next_server_and_its_upload_goes_when_the_first_is_back(run, comfy, tree):
    with mock_comfy() as first:
        first.hook = lambda event: setattr(first, "is_down", True)
        comfy.hook = lambda event: setattr(first, "is_down", False)
        assert "Trying the next" in run("--video", "clip.mp4", "--out", "out/a.mp4", "--server", first.url)
        assert tree().keys() == {"a.mp4"} and len(first.jobs[0][1]) == 1 and not first.files


def test_uploads_are_there_for_their_job_and_gone_after_it_even_if_it_fails(run, comfy, make, tree):
    make("in/a.mp4", "in/b.mp4", "in/c.mp4", "shared.take")
    for comfy.failure, out in (("", "out"), ("no memory", "failed")):
        said = run("--video", "in", "--out", out, "--set", "WiWLoadTake.file=shared.take")
        assert not comfy.files and not tree("cache") and ("no memory" in said) == bool(comfy.failure)
    loaded = [(files[job["clip"]["inputs"]["file"]], files[job["text"]["inputs"]["file"]]) for job, files in comfy.jobs]
    assert sorted(loaded) == sorted([(f"in/{name}.mp4".encode(), b"shared.take") for name in "abc"] * 2)


def test_a_command_killed_while_saving_leaves_no_result_and_the_next_tidies_up(run, comfy, tree):
    line = "--video", "clip.mp4", "--out", "out/a.####.png", "--draft"
    for moment in ("view", "queued"):
        events, killed = [], threading.Event()
        script = "from tools.headless import command, options; command.run(options.parse_options(''))"
        start = [sys.executable, "-c", f"import sys; sys.path.insert(0, {str(ROOT)!r}); {script}"]
        process = subprocess.Popen([*start, "flow.json", *line, "--server", comfy.url])

        def kill(event, moment=moment, events=events, process=process, killed=killed):
            events.append(event)
            if events.count(moment) == (3 if moment == "view" else 1):
                process.kill()
                killed.set()

        comfy.hook = kill
        assert process.wait() and killed.wait(60) and all(name.startswith(".") for name in tree())
    assert len(comfy.files) == 1 and len(tree()) == 2
    comfy.hook = lambda event: None
    run(*line)
    assert tree().keys() == {"a.1001.png", "a.1002.png", "a.1003.png"} and not comfy.files and not tree("cache")
