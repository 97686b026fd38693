"""glTF files with a choice of clips, or with compression."""

import json
from pathlib import Path

import pytest

from support.scenes import wall
from wiw_core import read_camera
from wiw_core.body.formats import read_body

CASES = Path(__file__).parents[1] / "cases/bodies"


def changed(tmp_path, change):
    document = json.loads((CASES / "clips.gltf").read_bytes())
    change(document)
    (tmp_path / "a.gltf").write_text(json.dumps(document))
    return tmp_path / "a.gltf"


def travel(path, animation=""):
    """How far the first and the last vertex move along x."""
    vertices = read_body(path, wall(), use_camera=False, animation=animation).people[0].vertices
    return (vertices[-1] - vertices[0])[[0, -1], 0].tolist()


def test_a_clip_is_chosen_by_name(tmp_path):
    assert travel(CASES / "clips.gltf", "stride") == [1, 1] and travel(CASES / "clips.gltf", "rest") == [0, 0]
    with pytest.raises(ValueError, match="one of: rest, stride"):
        travel(CASES / "clips.gltf")
    with pytest.raises(ValueError, match=r"no animation called run\. It has rest, stride"):
        travel(CASES / "clips.gltf", "run")
    assert travel(changed(tmp_path, lambda file: [each.pop("name") for each in file["animations"]]), "2") == [1, 1]


def test_other_objects_play_their_own_animations(tmp_path):
    def add_a_filming_prop(file):
        file["nodes"].append({"mesh": 0, "camera": 0})
        file["cameras"] = [{"type": "perspective", "perspective": {"yfov": 0.6, "znear": 0.1}}]
        channel = {"sampler": 0, "target": {"node": 1, "path": "translation"}}
        file["animations"].append({"name": "roll", "samplers": [{"input": 1, "output": 3}], "channels": [channel]})

    path = changed(tmp_path, add_a_filming_prop)
    assert travel(path, "rest") == [0, 1] and travel(path, "stride, roll") == [1, 1]
    assert read_camera(path).c2w[:, 0, 3].tolist() == [0, 1], "the figure's clips are no concern of the camera's"


def test_compression_is_named_unless_a_plain_copy_comes_with_it(tmp_path):
    draco = changed(tmp_path, lambda file: file["accessors"][0].pop("bufferView"))
    for path, animation in ((CASES / "meshopt.glb", ""), (draco, "rest")):
        with pytest.raises(ValueError, match="Export it without compression"):
            travel(path, animation)
    both = changed(tmp_path, lambda file: file["bufferViews"][0].update(extensions={"EXT_meshopt_compression": {}}))
    assert travel(both, "stride") == [1, 1]
