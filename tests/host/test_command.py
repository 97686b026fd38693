"""tools/run.py, as a user calls it."""

import json
import sys

import av
import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from support.figures import filmed
from support.media import click_at, encode, numbered, numbers, probe
from tools.headless import command as headless
from tools.headless.graph import declared_inputs
from tools.headless.names import BY_CHOICE, PASS_TAGS, Name
from tools.headless.options import WORKFLOWS, parse_options
from tools.headless.server import RefusedError
from tools.sample.rig import figure_glb, robot_rig
from wiw_core.images import as_bytes
from wiw_core.media.exr import read_exr
from wiw_core.uploads import REMOVE_ROUTE, upload_folder


@pytest.fixture
def clip(tmp_path):
    depth = encode(tmp_path / "my depth.mp4", torch.full((6, 32, 48, 3), 128, dtype=torch.uint8))
    return "--video", encode(tmp_path / "my clip.mp4", numbered(6)), "--depth", depth


@pytest.mark.skipif(torch.cuda.is_available(), reason="with a GPU this would download the model")
def test_with_no_gpu_it_renders_the_draft_and_says_so(command, clip, tmp_path):
    result = command(*clip, "--out", tmp_path / "new" / "shot.mp4")
    assert result.returncode == 0 and "DRAFT" in result.stdout and "no CUDA GPU" in result.stdout
    assert [file.name for file in (tmp_path / "new").iterdir()] == ["shot_draft.mp4"]
    assert probe(tmp_path / "new" / "shot_draft.mp4").frames.shape == (6, 64, 96, 3)


@pytest.mark.slow
def test_the_test_model_says_that_its_picture_is_noise(command, clip, tmp_path):
    result = command("rerender", *clip, "--model", "test", "--out", tmp_path / "shot.mp4")
    assert result.returncode == 0 and "noise" in result.stdout
    assert probe(tmp_path / "shot.mp4").frames.shape == (6, 64, 96, 3)


@pytest.mark.slow
def test_an_explicit_model_never_falls_back(command, clip, tmp_path):
    result = command(*clip, "--model", "no-such-model", "--out", tmp_path / "shot.mp4")
    assert result.returncode == 1 and "no-such-model" in result.stderr
    assert "Downloading" not in result.stdout and not list(tmp_path.glob("shot*"))


def test_bad_arguments_are_refused_before_anything_starts(command, clip):
    for arguments, message in (
        (["nothing"], "one of:"),
        (["--video", "absent.mp4"], "does not exist"),
        ([*clip, "--out", clip[1]], "would overwrite"),
        (["--draft", "--model", "test"], "cannot go with"),
    ):
        result = command(*arguments)
        assert result.returncode == 2 and message in result.stderr and not result.stdout


@pytest.mark.slow
def test_a_figure_with_no_camera_is_stood_on_the_mask_given(command, tmp_path):
    scene = filmed()
    clip = encode(tmp_path / "clip.mkv", as_bytes(scene.frames), "-c:v", "ffv1")
    mask = encode(tmp_path / "mask.mp4", as_bytes(scene.mask[..., None].expand(-1, -1, -1, 3).float()))
    np.save(depth := tmp_path / "depth.npy", scene.depth.numpy())
    (body := tmp_path / "body.glb").write_bytes(figure_glb(robot_rig(range(12), detail=0.5), 24))
    given = ("--video", clip, "--depth", depth, "--depth-kind", "distance", "--draft", "--out", tmp_path / "shot.mp4")
    assert "Give your own with --body" in command("orbit_person", *given).stderr
    result = command("orbit_person", *given, "--body", body, "--mask", mask)
    assert result.returncode == 0 and "Person 0: in 12 of 12 frames" in result.stdout, result.stderr


@pytest.fixture
def parsed(monkeypatch):
    def parse(*arguments):
        monkeypatch.setattr(sys, "argv", ["run.py", *map(str, arguments)])
        return parse_options("")

    return parse


@pytest.fixture
def on_server(server, parsed, monkeypatch, tmp_path):
    """The command in this process, which takes the test server for somebody else's."""
    monkeypatch.setenv("WIW_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("signal.signal", lambda *_: None)
    return lambda *arguments: headless.run(parsed(*arguments, "--server", server.url))


@pytest.mark.parametrize(
    ("workflow", "names"),
    [
        ("rerender", ["shot.mp4"]),
        ("shared_world", ["shot.mp4", "shot_b.mp4"]),
        ("extend", ["shot.mp4", "shot_first.mp4", "shot.take.safetensors"]),
    ],
)
def test_the_names_of_what_shipped_workflows_save(server, parsed, tmp_path, workflow, names):
    made = headless._plan(server, parsed(workflow), draft=False).made
    assert [output.name(Name.parse(tmp_path / "shot.mp4")).path.name for output in made] == names


def test_the_route_removes_only_the_upload_whose_secret_it_is_given(server):
    folder = server.base / "input"
    ours, theirs, artists = (folder / name / "a.txt" for name in (upload_folder("a"), upload_folder("b"), "wiw/mine"))
    for file in (ours, theirs, artists):
        file.parent.mkdir(parents=True)
        file.touch()
    for secret in ("", "mine", "wiw/mine", "..", theirs.parent.name, "a", "a"):
        server.request(REMOVE_ROUTE, {"secret": secret})
    for body in ({}, [], {"secret": 1}):
        with pytest.raises(RefusedError, match="400"):
            server.request(REMOVE_ROUTE, body)
    assert not ours.parent.exists() and theirs.exists() and artists.exists()


def test_a_saved_camera_comes_back_from_a_server_and_the_uploads_are_removed(server, on_server, clip, tmp_path):
    workflow = json.loads((WORKFLOWS / "keyframes.json").read_bytes())
    next(node for node in workflow["nodes"] if node["type"] == "WiWSaveCamera")["mode"] = 0
    (saved := tmp_path / "flow.json").write_text(json.dumps(workflow))
    mask = encode(tmp_path / "mask.mkv", numbered(7)[1:], "-c:v", "ffv1")
    before = set(server.base.glob("input/wiw/*"))
    on_server(saved, *clip, "--mask", mask, "--draft", "--out", tmp_path / "out/shot.mp4")
    assert sorted(file.name for file in (tmp_path / "out").iterdir()) == ["shot.mp4", "shot_camera.chan"]
    assert len((tmp_path / "out/shot_camera.chan").read_text().splitlines()) == 6
    assert numbers(probe(tmp_path / "out/shot.mp4").frames)[0] == 0
    assert set(server.base.glob("input/wiw/*")) == before


def test_the_commands_formats_and_passes_are_those_of_save_shot(schemas):
    choices = {name: each.get("options") for name, _, each in declared_inputs(schemas["WiWSaveShot"]["input"])}
    assert set(choices["format"]) == set(BY_CHOICE) and set(choices["passes"]) == set(PASS_TAGS)


def test_frames_come_back_with_their_numbers_and_passes(on_server, clip, tmp_path):
    for version in ("v1", "v2"):
        encode(tmp_path / f"plate_{version}.%04d.png", numbered(7)[1:], "-start_number", 998)
    out = "--out", tmp_path / "out/new_%05d.png", "--passes", "sequences"
    on_server("--video", tmp_path / "plate_v2.####.png", *clip[2:], "--draft", *out)
    kinds = ("new_{:05}.png", "new_matte_{:05}.exr", "new_depth_{:05}.exr", "new_stmap_{:05}.exr")
    names = {kind.format(number) for kind in kinds for number in range(998, 1004)}
    assert {file.name for file in (tmp_path / "out").iterdir()} == {*names, "new_camera.chan"}
    assert numbers(torch.from_numpy(np.array(Image.open(tmp_path / "out/new_00998.png").convert("RGB")))[None]) == [1]


def test_a_clip_gives_prores_or_exr_frames_with_its_sound(on_server, clip, tmp_path):
    source = encode(tmp_path / "loud.mov", numbered(6), *click_at(0.1), "-t", 0.25, "-c:a", "pcm_s16le")
    for out in (["shot.mov"], ["shot.####.exr", "--passes"]):
        on_server("--video", source, *clip[2:], "--draft", "--out", tmp_path / "out" / out[0], *out[1:])
    with av.open(str(movie := tmp_path / "out/shot.mov")) as container:
        assert container.streams.video[0].codec_context.name == "prores"
    assert probe(movie).click == pytest.approx(0.1, abs=0.002)
    frames = sorted((tmp_path / "out").glob("shot.*.exr"))
    others = {file.name for file in (tmp_path / "out").iterdir() if file not in frames}
    assert len(frames) == 6 and others == {"shot.mov", "shot.wav", "shot_camera.chan"}
    assert {name.partition(".")[0] for name in read_exr(frames[0], 0).channels} >= {"R", "matte", "depth", "stmap"}


@pytest.mark.slow
def test_a_take_is_delivered_beside_both_videos(on_server, clip, tmp_path):
    on_server("extend", *clip, "--model", "test", "--out", tmp_path / "out/shot.mp4")
    files = sorted((tmp_path / "out").iterdir())
    assert [file.name for file in files] == ["shot.mp4", "shot.take.safetensors", "shot_first.mp4"]
    assert len(probe(files[0]).frames) > len(probe(files[2]).frames) == 6 and load_file(files[1])
