"""Whatever is done to a file's bytes, it is read or it is refused by name."""

import json
import random

import cv2
import numpy as np
import OpenEXR
import pytest

from support.media import click_at, encode, numbered
from support.progress import Recorder
from tools.headless.graph import load_graph
from wiw_core.camera.keyframes import curves, parse_keys
from wiw_core.depth import arrays as depth_arrays
from wiw_core.depth.files import read_depth
from wiw_core.limits import MAX_FRAMES
from wiw_core.media.video_reader import read_video

DEPTH = np.linspace(1, 9, 2 * 12 * 16, dtype=np.float32).reshape(2, 12, 16)
WRITERS = {
    "a.png": lambda path: cv2.imencode(".png", (DEPTH[0] * 1000).astype(np.uint16))[1].tofile(path),
    "a.exr": lambda path: OpenEXR.File({}, {"Z": DEPTH[0]}).write(str(path)),
    "a.npy": lambda path: np.save(path, DEPTH),
    "a.npz": lambda path: np.savez_compressed(path, depth=DEPTH),
    "a.mkv": lambda path: encode(path, numbered(3, (32, 16)), "-c:v", "ffv1"),
    "a.mp4": lambda path: encode(path, numbered(3, (32, 16)), *click_at(0), "-t", "0.12"),
}


def damaged(content, count, alphabet=None):
    choose = random.Random(0)
    for _ in range(count):
        at, inserted = (
            choose.randrange(len(content)),
            bytes(choose.choices(alphabet or range(256), k=choose.randint(0, 2))),
        )
        yield content[:at] + inserted + content[at + choose.choice([len(inserted)] * 4 + [1, len(content)]) :]


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.filterwarnings("ignore")
def test_depth_and_video(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    for content in damaged(path.read_bytes(), 200):
        path.write_bytes(content)
        try:
            assert len(read_video(path).frames if name == "a.mp4" else read_depth(path).values)
        except ValueError as error:
            assert name in str(error)


def test_keyframes():
    path = {
        "version": 1,
        "pivot": {"frame": 0, "point": [0, 0, 1]},
        "keys": [{"frame": 0}, {"frame": 8, "orbit": 20, "zoom": 1.2}],
    }
    for content in damaged(json.dumps(path).encode(), 600, b'0123456789-e.,:[]{}"N '):
        try:
            assert np.isfinite(curves(parse_keys(content.decode(), 12), 12)).all()
        except ValueError as error:
            assert "camera path" in str(error)


def test_workflows(tmp_path):
    schemas = {"A": {"display_name": "A", "input": {"required": {"x": ["INT", {"default": 1}], "y": ["T"]}}}}
    node = {
        "type": "A",
        "mode": 0,
        "widgets_values": [3],
        "outputs": [{"type": "T"}],
        "inputs": [{"name": "y", "type": "T", "link": 1}],
    }
    workflow = {"nodes": [node | {"id": 1, "mode": 4}, node | {"id": 2}], "links": [[1, 1, 0, 2, 0, "T"]]}
    for content in damaged(json.dumps(workflow).encode(), 600, b'0123456789-,:[]{}" '):
        (path := tmp_path / "w.json").write_bytes(content)
        try:
            assert all("class_type" in each for each in load_graph(path, schemas).values())
        except ValueError as error:
            assert "w.json" in str(error) or "ComfyUI lacks" in str(error)


def test_files_past_the_limits_are_refused_before_they_are_decoded(tmp_path, monkeypatch):
    long = encode(tmp_path / "long.mkv", numbered(1, (16, 16)).expand(MAX_FRAMES + 1, -1, -1, -1), "-c:v", "ffv1")
    seen = Recorder()
    for read in (read_video, read_depth):
        with pytest.raises(ValueError, match=f"more than {MAX_FRAMES} frames"):
            read(long, progress=seen)
    assert seen.checks <= 1
    WRITERS["a.png"](huge := tmp_path / "huge.png")
    huge.write_bytes(huge.read_bytes()[:16] + (30000).to_bytes(4, "big") * 2 + huge.read_bytes()[24:])
    with pytest.raises(ValueError, match="30000x30000"):
        read_depth(huge)
    monkeypatch.setattr(depth_arrays, "MAX_ARCHIVE_BYTES", 1000)
    WRITERS["a.npz"](tmp_path / "a.npz")
    with pytest.raises(ValueError, match="unpacks to more than"):
        read_depth(tmp_path / "a.npz")
