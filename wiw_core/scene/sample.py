"""The clip that ships with the pack, with its exact depth, cameras and subject mask."""

import json
from pathlib import Path

import torch

from ..camera.camera import Camera
from .depth_files import read_depth
from .scene import Scene
from .video_reader import read_video

FOLDER = Path(__file__).parents[2] / "sample"
VIDEO = FOLDER / "video.mp4"
EDITED_FRAME = FOLDER / "edit.jpg"
BODY = FOLDER / "body.glb"  # the robot, untextured, with the clip's camera
DRIVER = FOLDER / "dance.glb"  # the same figure in another motion
# Their names in ComfyUI's input folder.
OFFERED = {
    VIDEO: "wiw_sample.mp4",
    EDITED_FRAME: "wiw_sample_edit.jpg",
    BODY: "wiw_sample_body.glb",
    DRIVER: "wiw_sample_dance.glb",
}
WHITE_DEPTH = 0.25  # metres at white in the inverse depth video; black is sky


def sample_scene() -> Scene:
    footage = read_video(VIDEO)
    cameras = json.loads((FOLDER / "cameras.json").read_bytes())
    c2w = torch.tensor(cameras["c2w"])
    camera = Camera(c2w, torch.tensor(cameras["intrinsics"]).expand(len(c2w), 4), footage.size)
    depth, mask = (read_depth(FOLDER / name).values for name in ("inverse_depth.mkv", "mask.mkv"))
    return Scene(footage.frames, WHITE_DEPTH / depth, camera, footage.playback, mask > 0.5)
