"""What version 0.2.0 saved. The take and the latents were written by that version, running scenario.py."""

import json
from pathlib import Path

import pytest
import safetensors
import safetensors.torch
import torch

from released import scenario
from wiw_core.camera.keyframes import CHANNELS, curves, parse_keys
from wiw_core.sampling.take_file import KEY, load_take, save_take
from wiw_core.scene.fingerprint import MismatchError

HERE = Path(__file__).parent
GOLDEN_TOLERANCE = {"atol": 2e-4, "rtol": 0}


@pytest.fixture
def take():
    return load_take(HERE / scenario.TAKE)


def stored(path):
    with safetensors.safe_open(path, "pt") as file:
        return json.loads(file.metadata()[KEY]), safetensors.torch.load(path.read_bytes())


def test_a_version_1_take_opens_whole(take, tmp_path):
    save_take(take, again := tmp_path / scenario.TAKE)
    (settings, tensors), (new_settings, new_tensors) = stored(HERE / scenario.TAKE), stored(again)
    assert settings["version"] == 1 and new_settings == settings | {"version": 2, "loras": None}
    torch.testing.assert_close(new_tensors, tensors, atol=0, rtol=0)
    made_today = scenario.first()
    take.require_model(made_today.model, vae_mark=torch.ones(3))
    torch.testing.assert_close(made_today.latents, take.latents, **GOLDEN_TOLERANCE)


@pytest.mark.parametrize("use", [scenario.continued, scenario.shared])
def test_a_version_1_take_gives_the_latents_that_it_gave(take, use):
    expected = safetensors.torch.load_file(HERE / scenario.LATENTS)[use.__name__]
    torch.testing.assert_close(use(take), expected, **GOLDEN_TOLERANCE)


@pytest.mark.parametrize("use", [scenario.continued, scenario.shared])
def test_a_version_1_take_is_refused_for_another_first_picture(take, use):
    with pytest.raises(MismatchError, match="starts from another picture"):
        use(take, phase=1.0)


def test_a_version_1_keyframe_path_opens():
    keys = parse_keys(
        '{"version": 1, "pivot": {"frame": 3, "point": [0.1, 0, 1]}, '
        '"keys": [{"frame": 0}, {"frame": 48, "orbit": 20, "zoom": 1.2, "easing": "stop"}]}',
        60,
    )
    assert keys.pivot == (3, [0.1, 0, 1]) and list(keys.easings) == ["smooth", "stop"]
    channels = dict(zip(CHANNELS, torch.from_numpy(curves(keys, 60))[[0, 24, 48, 59]].T))
    assert channels["orbit"].tolist() == pytest.approx([0, 10, 20, 20])
    assert channels["zoom"].exp().tolist() == pytest.approx([1, 1.2**0.5, 1.2, 1.2])
