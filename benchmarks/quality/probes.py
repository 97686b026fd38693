"""Nodes that measure a shot, or set one up as only an evaluation does."""

import dataclasses
import json
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from wiw_core import Camera, Scene, warp
from wiw_core.camera.poses import between
from wiw_core.images import as_float, pick
from wiw_core.media.video_reader import read_video
from wiw_core.render.view import default_device
from wiw_core.scene.shot import Shot
from wiw_core.scene.subject import typical_depth
from wiw_core.tracking.solve import solve

from .measures import picture_scores


def measure(shot: Shot, result: Any, truth: Any, lpips: bool) -> dict[str, Any]:
    """Pictures are scored against the true view if there is one, and else against the warp where it has evidence."""
    render, depths = warp(shot.scene, shot.camera, whole_clip=False).start(), []

    def frames() -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        for frame in torch.arange(len(shot.camera)).split(1):
            rgb, support, depth = (each.cpu() for each in render(frame))
            depths.append(pick(depth, (depth.shape[2] // 2, depth.shape[1] // 2)))
            reference = (rgb[0], support[0] > 0) if truth is None else (as_float(truth[frame])[0], support[0] >= 0)
            yield as_float(result[frame])[0], *reference

    pictures = picture_scores(frames(), default_device() if lpips else None)
    solved = solve(result, torch.cat(depths), shot.camera.intrinsics)
    return {
        "pictures": pictures,
        "target": shot.camera.c2w.tolist(),
        "distance": typical_depth(shot.scene),
        "cameras": {"solver": None if solved.breaks else solved.camera.c2w.tolist()},
    }


class Score:
    RETURN_TYPES, FUNCTION, OUTPUT_NODE = (), "run", True

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        required = {"shot": ("WIW_SHOT",), "video": ("VIDEO",), "lpips": ("BOOLEAN",)}
        return {"required": required, "optional": {"truth": ("VIDEO",), "estimated": ("WIW_SCENE",)}}

    def run(self, shot: Shot, video: Any, lpips: bool, truth: Any = None, estimated: Scene | None = None) -> Any:
        result, true = (each and read_video(each.get_stream_source()).frames for each in (video, truth))
        if true is not None and true.shape != result.shape:
            raise ValueError(f"The second view has shape {list(true.shape)}, and the first {list(result.shape)}.")
        scores = measure(shot, result, true, lpips)
        if estimated:
            scores["cameras"]["Depth Anything 3"] = estimated.camera.c2w.tolist()
        return {"ui": {"text": [json.dumps(scores)]}}


class TrueCameras:
    """A pair's two calibrated cameras, in place of the solved one and a move."""

    RETURN_TYPES, FUNCTION = ("WIW_SCENE", "WIW_CAMERA"), "run"

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {"required": {"scene": ("WIW_SCENE",), "cameras": ("STRING",)}}

    def run(self, scene: Scene, cameras: str) -> tuple[Scene, Camera]:
        given = json.loads(cameras)
        intrinsics = torch.tensor(
            [given["fx"], given["fy"], given["cx"] + 0.5, given["cy"] + 0.5]
        )  # OpenCV's pixel centres
        first, second = (torch.tensor(given[name]) for name in ("c2w", "c2w_right"))
        source, target = (
            Camera(between(first[0], each), intrinsics.expand(len(each), 4), scene.size) for each in (first, second)
        )
        return dataclasses.replace(scene, camera=source, breaks=()), target


class WithoutSourceCamera:
    """The model is told only the move on top of the source camera. The warp stays right."""

    RETURN_TYPES, FUNCTION = ("WIW_SHOT",), "run"

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {"required": {"shot": ("WIW_SHOT",)}}

    def run(self, shot: Shot) -> tuple[Shot]:
        move = between(shot.scene.camera.at(shot.working.time).c2w, shot.working.c2w)
        return (dataclasses.replace(shot, steps=shot.steps_of(dataclasses.replace(shot.working, c2w=move))),)


NODE_CLASS_MAPPINGS = {f"Quality{each.__name__}": each for each in (Score, TrueCameras, WithoutSourceCamera)}
