"""Sequences and folders of clips as the source."""

from pathlib import Path

import pytest

from support.media import encode, ffmpeg, numbered
from tools.headless.graph import nodes_of
from tools.headless.server import Server


def uploaded(comfy, kind):
    """The names of the files that the last job's node of that kind was given."""
    graph, files = comfy.jobs[-1]
    name = nodes_of(graph, kind)[0]["inputs"]["name"]
    return sorted(each.removeprefix(f"{name}/") for each in files if each.startswith(f"{name}/"))


@pytest.mark.parametrize("video", ["plate", "plate/sh.####.exr", "plate/sh.%04d.exr"])
def test_frames_are_one_clip(run, comfy, make, tree, video):
    make("plate/sh.0009.exr", "plate/sh.0010.exr", "plate/notes.txt", "plate/old/1.exr", "plate/old/2.exr")
    make("masks/m_1.png", "masks/m_2.png", "masks/other_1.png", "masks/other_2.png")
    said = run("--video", video, "--mask", "masks/m_#.png", "--set", "WiWLoadFrames.frame_rate=25")
    assert uploaded(comfy, "WiWLoadFrames") == ["sh.0009.exr", "sh.0010.exr"], said
    assert uploaded(comfy, "WiWLoadMask") == ["m_1.png", "m_2.png"]
    assert nodes_of(comfy.jobs[0][0], "WiWLoadFrames")[0]["inputs"]["frame_rate"] == 25
    assert tree("output").keys() == {"plate_flow.mp4" if video == "plate" else "sh_flow.mp4"}


def test_a_private_server_sees_only_a_patterns_own_frames(make, tmp_path):
    make("plate/v1.1.png", "plate/v1.2.png", "plate/v2.1.png")
    name = Server("", tmp_path).stage(tmp_path / "plate/v1.#.png")
    assert sorted(file.read_text() for file in (tmp_path / "input" / name).iterdir()) == [
        "plate/v1.1.png",
        "plate/v1.2.png",
    ]


def test_what_is_wrong_with_frames_is_said_before_a_server_is_called(run, make):
    make("gap/1.png", "gap/2.png", "gap/4.png", "whole/1.png", "whole/2.png", "papers/a.pdf", "clips/a.mp4")
    for arguments, message in (
        (["gap"], "frame 3 is missing"),
        (["gap/#.png"], "frame 3 is missing"),
        (["gap/a.#.png"], "no file matches"),
        (["whole", "--out", "shots"], "one clip's frames"),
        (["clips", "--out", "a.mov"], "must name a folder"),
        (["papers"], "It has a.pdf"),
    ):
        assert message in (said := run("--video", *arguments)) and "Calling" not in said


def test_frames_beside_their_preview_are_the_clip_if_out_is_one_file(run, comfy, make):
    make("plate/1.png", "plate/2.png", "plate/preview.mp4")
    run("--video", "plate", "--out", "a.mov")
    assert uploaded(comfy, "WiWLoadFrames") == ["1.png", "2.png"]
    make(*(f"plate/{number}.png" for number in range(12)))
    assert "Skipping 12 pictures, from 0.png to 9.png" in run("--video", "plate", "--out", "out")


def test_a_folder_takes_whatever_decodes_and_names_the_rest(run, comfy, make, tree, tmp_path):
    make("in/a.txt", "in/c.TXT", "in/._a.MTS", "in/poster.jpg", "in/broken.braw", "in/a.LRF", "in/sub/x.mp4")
    make("in/sh.010/1.exr", "in/sh.010/2.exr", "in/b/1.png", "in/b/2.png")
    (tmp_path / "in/notes.nfo").write_text("FFmpeg would play this as a film.\n" * 99)
    for name, format in (("a.MTS", "mpegts"), ("b.mxf", "mxf"), ("c", "mpeg")):
        encode(tmp_path / "in" / name, numbered(25), "-f", format, "-c:v", "mpeg2video", rate="25")
    encode(tmp_path / "in/still.bmp", numbered(1))
    ffmpeg("-f", "lavfi", "-i", "sine=d=0.1", tmp_path / "in/sound.wav")
    for finished in (0, 4):
        said = run("--video", "in", "--out", "in/out")
        assert f"{finished} of 4 clips are finished" in said
        assert {line for line in said.splitlines() if line.startswith("Skipping")} == {
            "Skipping a.LRF: a camera's preview copy.",
            "Skipping b: frames with the name of a clip.",
            "Skipping broken.braw, notes.nfo, sound.wav: no video that FFmpeg can decode.",
            "Skipping poster.jpg, still.bmp: a still picture.",
            "Skipping sub: a folder with no frames in it.",
        }
    assert tree("in/out").keys() == {"a.mp4", "b.mp4", "c.mp4", "sh.010.mp4"}
    assert {job["text"]["inputs"].get("text") for job, _ in comfy.jobs} == {"in/a.txt", "in/c.TXT", None}


@pytest.mark.parametrize("choice", [("--format", "prores"), ("--set", "WiWSaveShot.format=ProRes 4444")])
def test_a_folders_format_can_be_chosen(run, make, tree, choice):
    make("in/a.mp4", "in/b.mp4")
    run("--video", "in", "--out", "out", *choice)
    assert tree() == {"a.mov": "world_a.mov", "b.mov": "world_a.mov"}
    assert "other inputs or settings" in run("--video", "in", "--out", "out", *choice, "--passes")


def test_half_a_sequence_is_not_taken_for_finished(run, make, tree, tmp_path, monkeypatch):
    make("in/a.mp4")
    line, replace = ("--video", "in", "--out", "out", "--format", "exr"), Path.replace

    def stop_at_the_last(source, target):
        if target.name == "a.1003.exr":
            raise OSError("stopped")
        return replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", stop_at_the_last)
        assert "stopped" in run(*line) and len(tree()) == 2
    make("out/a/.a.####.exr.part/0.1003")
    assert "0 of 1 clips" in run(*line) and tree().keys() == {f"a/a.{number}.exr" for number in (1001, 1002, 1003)}
    assert "1 of 1 clips" in run(*line)
    (tmp_path / "out/a/a.1002.exr").unlink()
    assert "0 of 1 clips" in run(*line) and len(tree()) == 3
    (tmp_path / "out/a/.a.####.exr.made").unlink()
    assert "no note" in run(*line)


def test_one_clips_results_overwrite_neither_anothers_nor_an_input(run, comfy, workflow, make):
    make("in/a.mp4", "in/a_b.mp4", "masks/a.mp4", "masks/a_b.mp4")
    assert "would overwrite" in run("--video", "in", "--mask", "masks", "--out", "masks")
    assert "would overwrite" in run("--video", "in", "--set", "WiWLoadTake.file=masks/a_b.mp4", "--out", "masks")
    workflow(b=("SaveVideo", {"video": ["finish", 0], "filename_prefix": "b"}))
    assert "a.mp4 and a_b.mp4 would both give a_b.mp4" in run("--video", "in", "--out", "out") and not comfy.jobs
