"""The clip that ships with the pack, with its exact depth, cameras and subject mask."""

import json
from pathlib import Path

import torch
from torch import Tensor

from ..camera.camera import Camera
from ..camera.moves import Timing, move_camera
from ..depth.files import read_depth
from ..grid import CHUNK, frame_count
from ..media.video_reader import read_video
from .scene import Scene

FOLDER = Path(__file__).parents[2] / "sample"
VIDEO = FOLDER / "video.mp4"
EDITED_FRAME = FOLDER / "edit.jpg"
BODY = FOLDER / "body.glb"  # the robot, untextured, with the clip's camera
DRIVER = FOLDER / "dance.glb"  # the same figure in another motion
SECOND_VIEW = FOLDER / "second_view.mp4"  # what `second_camera` truly sees
# Their names in ComfyUI's input folder.
OFFERED = {
    VIDEO: "wiw_sample.mp4",
    EDITED_FRAME: "wiw_sample_edit.jpg",
    BODY: "wiw_sample_body.glb",
    DRIVER: "wiw_sample_dance.glb",
}
SIZE = (640, 360)
WHITE_DEPTH = 0.25  # metres at white in the inverse depth video; black is sky


def sample_camera() -> Camera:
    cameras = json.loads((FOLDER / "cameras.json").read_bytes())
    c2w = torch.tensor(cameras["c2w"])
    return Camera(c2w, torch.tensor(cameras["intrinsics"]).expand(len(c2w), 4), SIZE)


def second_camera() -> Camera:
    """One chunk that starts at the source camera and orbits a point as far off as the robot, by 8°."""
    source = sample_camera()[: frame_count(CHUNK)]
    pivot = torch.tensor([0, 0, 4.3]).expand(len(source), 3)
    return move_camera(source, source, pivot, "orbit", Timing(easing="linear"), degrees_right=8, degrees_up=0)


def second_view() -> Tensor:
    return read_video(SECOND_VIEW).frames[torch.arange(frame_count(CHUNK))]


def sample_scene() -> Scene:
    footage, camera = read_video(VIDEO), sample_camera()
    mask = read_depth(FOLDER / "mask.mkv").values > 0.5
    depth = read_depth(FOLDER / "inverse_depth.mkv").values.reciprocal_().mul_(WHITE_DEPTH)
    return Scene(footage.frames, depth, camera, footage.playback, mask)
