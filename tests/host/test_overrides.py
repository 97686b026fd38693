"""tools/run.py --set."""

import argparse
import re
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.graphs import inputs, render
from support.media import encode, numbered
from tools.headless import batch
from tools.headless.command import _graph
from tools.headless.graph import nodes_of
from tools.headless.options import parse_options, parse_override


@pytest.fixture
def parsed(monkeypatch):
    def parse(*settings, also=()):
        line = ["run.py", *map(str, also), *(part for each in settings for part in ("--set", each))]
        monkeypatch.setattr(sys, "argv", line)
        return parse_options("")

    return parse


@given(st.text())
def test_any_text_is_a_value(text):
    assert parse_override(f"Video Slice.move.amount={text}") == ("Video Slice", "move.amount", text)


@pytest.mark.parametrize("text", ["seed=1", "WiWSampler.seed", ".seed=1", "WiWSampler.=1", "a=1.5"])
def test_other_forms_are_refused(text):
    with pytest.raises(argparse.ArgumentTypeError, match=r"NODE_TYPE\.INPUT=VALUE"):
        parse_override(text)


def test_it_wins_over_the_other_options_and_keeps_estimate_depth_on_the_sample(server, parsed):
    also = ("--model", "test", "--seed", 1, "--prompt", "a")
    settings = "WiWSampler.seed=2", f"WiWSampler.seed={2**63 + 1}", "CLIPTextEncode.text=7"
    graph = _graph(
        server, parsed(*settings, "WiWSetUpShot.megapixels=0.1", "WiWEstimateDepth.resolution=504", also=also)
    )
    assert inputs(graph, "WiWSampler")["seed"] == 2**63 + 1 and inputs(graph, "CLIPTextEncode")["text"] == "7"
    assert inputs(graph, "WiWSetUpShot")["megapixels"] == 0.1 and inputs(graph, "WiWEstimateDepth")["resolution"] == 504


def test_a_new_choice_and_a_file_by_its_path_reach_the_server(server, parsed, tmp_path):
    clip = encode(tmp_path / "clip.mp4", numbered(5))
    settings = "WiWCameraMove.move.factor=2", "WiWCameraMove.move=zoom", f"LoadVideo.file={clip}"
    graph = _graph(server, parsed(*settings, also=("--model", "test")))
    moves = {name: value for name, value in inputs(graph, "WiWCameraMove").items() if name.startswith("move")}
    assert moves == {"move": "zoom", "move.factor": 2}
    assert len(render(server, graph, draft=True).frames) == 5


def test_with_depth_given_the_lens_carries_over_and_the_rest_is_refused(server, parsed, tmp_path):
    also = ("--depth", encode(tmp_path / "depth.mp4", numbered(5)))
    graph = _graph(server, parsed("WiWEstimateDepth.fov_x_degrees=50", "WiWLoadDepth.first_frame=2", also=also))
    assert inputs(graph, "WiWSceneFromDepth")["fov_x_degrees"] == 50 and not nodes_of(graph, "WiWEstimateDepth")
    assert inputs(graph, "WiWLoadDepth")["first_frame"] == 2
    with pytest.raises(ValueError, match="--depth replaces"):
        _graph(server, parsed("WiWEstimateDepth.resolution=504", also=also))


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("Sampler.seed=1", "WiWSampler"),
        ("WiWSampler.shot=1", "It shows seed"),
        ("WiWCameraMove.degrees_right=1", "move.degrees_right"),
        ("WiWCameraMove.move=spin", "'orbit', 'arc'"),
        ("WiWCameraMove.move.degrees_right=nan", "a number from -720"),
        ("WiWEstimateDepth.resolution=504.5", "a whole number from 140 to 1400"),
        ("WiWEstimateDepth.resolution=14", "from 140 to 1400"),
    ],
)
def test_a_mistake_is_told_the_choices(server, parsed, setting, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        _graph(server, parsed(setting))


def test_a_batch_does_not_pass_off_a_result_of_other_values(parsed, tmp_path):
    batch.Result(target := tmp_path / "a.mp4", parsed("A.b=1", "A.c=2")).begin()
    target.touch()
    assert batch.Result(target, parsed("A.c=2", "A.b=1")).is_finished()
    with pytest.raises(ValueError, match="other inputs or settings"):
        batch.Result(target, parsed("A.b=1", "A.c=3")).is_finished()
