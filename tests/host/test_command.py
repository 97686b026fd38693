"""tools/run.py, as a user calls it."""

import numpy as np
import pytest
import torch

from support.figures import filmed
from support.media import encode, numbered, probe
from tools.sample.rig import figure_glb, robot_rig
from wiw_core.images import as_bytes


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
