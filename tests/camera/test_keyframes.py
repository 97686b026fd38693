import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from support.scenes import moved, wall
from wiw_core.camera.keyframes import EASINGS, EMPTY, curves, keyed_camera, parse_keys
from wiw_core.camera.moves import Timing
from wiw_core.scene.subject import find_subject

KEY = st.fixed_dictionaries(
    {"frame": st.integers(0, 59), "orbit": st.floats(-90, 90), "easing": st.sampled_from(EASINGS)}
)


@given(st.lists(KEY, min_size=1, max_size=8, unique_by=lambda key: key["frame"]))
def test_a_curve_meets_its_keys_and_never_overshoots(keys):
    parsed = parse_keys(json.dumps({"keys": keys}), 60)
    values, frames = curves(parsed, 60)[:, 0], parsed.frames.astype(int)
    assert values[frames] == pytest.approx(parsed.values[:, 0], abs=1e-9)
    for first, last in zip([0, *frames], [*frames, 59]):
        assert (np.diff(values[first : last + 1]) * np.sign(values[last] - values[first] or 1) >= -1e-9).all()


@pytest.mark.parametrize(
    ("channel", "move", "amount"),
    [
        ("orbit", "orbit", "degrees_right"),
        ("dolly", "dolly", "distance_in"),
        ("tilt", "tilt", "degrees_up"),
        ("zoom", "zoom", "factor"),
    ],
)
def test_two_linear_keys_are_the_move_of_that_name(channel, move, amount):
    scene = wall(9)
    text = json.dumps({"keys": [{"frame": 0, "easing": "linear"}, {"frame": 8, channel: 0.6, "easing": "linear"}]})
    given = (scene.camera, scene.camera, find_subject(scene))
    assert keyed_camera(*given, parse_keys(text, 9)).matches(
        moved(scene, move, Timing(easing="linear"), **{amount: 0.6})
    )
    assert torch.equal(keyed_camera(*given, parse_keys(EMPTY, 9)).c2w, scene.camera.c2w)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "line 1"),
        ('{"version": 2, "keys": []}', "version 2"),
        ('{"keys": [{"frame": 9}]}', "frames 0 to 8"),
        ('{"keys": [{"frame": 1}, {"frame": 1}]}', "repeat"),
        ('{"keys": [{"frame": 1, "orbt": 3}]}', "'orbt'"),
        ('{"keys": [{"frame": 1, "pan": NaN}]}', "pan must be a number"),
        ('{"keys": [{"frame": 1, "zoom": 0}]}', "zoom above 0"),
        ('{"keys": [{}]}', "no 'frame'"),
    ],
)
def test_a_bad_path_says_what_is_wrong(text, message):
    with pytest.raises(ValueError, match=message):
        parse_keys(text, 9)
