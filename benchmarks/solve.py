"""Score the camera solver against a SIFT + PnP chain: python -m benchmarks.solve FOOTAGE

FOOTAGE/rgbd has a folder for each clip, with video.mp4, depth/ and cameras.json.
"""

import argparse
import dataclasses
import json
import statistics
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from wiw_core import Camera, Scene, solve_camera, warp
from wiw_core.camera.poses import between, from_rotvec, pose, to_rotvec
from wiw_core.depth.files import PNG_UNITS_PER_METRE, read_depth
from wiw_core.media.flow import grey
from wiw_core.media.video_reader import read_video
from wiw_core.scene.sample import sample_scene

from .finish import psnr
from .meters import machine


def read_rgbd(folder: Path) -> Scene:
    known, footage = json.loads((folder / "cameras.json").read_bytes()), read_video(folder / "video.mp4")
    depth = read_depth(folder / "depth").values
    if any((folder / "depth").glob("*.png")):
        depth *= PNG_UNITS_PER_METRE / known["depth_units_per_metre"]
    intrinsics = torch.tensor([known[name] for name in ("fx", "fy", "cx", "cy")]).expand(len(depth), 4)
    return Scene(footage.frames, depth, Camera(torch.tensor(known["c2w"]), intrinsics, footage.size), footage.playback)


def errors(found: Tensor, truth: Tensor) -> tuple[float, float]:
    """Mean rotation error in degrees, and RMS position error as a percentage of the path's length, from frame 0."""
    found, truth = between(found[0], found), between(truth[0], truth)
    length = truth[:, :3, 3].diff(dim=0).norm(dim=1).sum()
    position = (found - truth)[:, :3, 3].square().sum(1).mean().sqrt()
    return float(to_rotvec(between(truth, found)).norm(dim=1).mean().rad2deg()), float(100 * position / length)


def alignment(scene: Scene, c2w: Tensor) -> float:
    """Mean PSNR of frames warped a quarter of the clip ahead by these poses, against the real frames there."""
    posed = dataclasses.replace(scene, camera=dataclasses.replace(scene.camera, c2w=c2w))
    later = torch.linspace(len(scene) // 4, len(scene) - 1, 6).long()
    view = warp(posed, dataclasses.replace(posed.camera[later], time=later - len(scene) // 4), whole_clip=False)
    real = scene.colours(later, scene.size)
    return statistics.mean(psnr(*each) for each in zip(view.rgb, real, view.support > 0))


def chain(scene: Scene) -> Tensor:
    """The usual recipe: SIFT matches between neighbouring frames, lifted by depth, then PnP with RANSAC."""
    fx, fy, cx, cy = scene.camera.intrinsics[0].tolist()
    matrix, sift = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]), cv2.SIFT.create()
    features = [
        sift.detectAndCompute(grey(scene.frames[n], scene.size), None) for n in torch.arange(len(scene)).split(1)
    ]
    poses = [torch.eye(4).double()]
    for (first, first_codes), (second, second_codes), depth in zip(features, features[1:], scene.depth.numpy()):
        pairs = cv2.BFMatcher().knnMatch(first_codes, second_codes, 2)
        uv = np.array(
            [(first[a.queryIdx].pt, second[a.trainIdx].pt) for a, b in pairs if a.distance < 0.75 * b.distance]
        )
        z = depth[uv[:, 0, 1].round().astype(int), uv[:, 0, 0].round().astype(int)]
        uv, z = uv[(z > 0) & (z < 1e3)], z[(z > 0) & (z < 1e3)]
        points = np.column_stack(((uv[:, 0] - (cx, cy)) / (fx, fy), np.ones(len(z)))) * z[:, None]
        _, turn, shift, _ = cv2.solvePnPRansac(points, uv[:, 1].copy(), matrix, np.zeros(4), reprojectionError=2.0)
        poses.append(poses[-1] @ pose(from_rotvec(torch.from_numpy(turn.T)), torch.from_numpy(shift.T))[0].inverse())
    return torch.stack(poses)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("footage", type=Path)
    folders = sorted(path.parent for path in (parser.parse_args().footage / "rgbd").glob("*/cameras.json"))
    scenes = {folder.name: read_rgbd(folder) for folder in folders if (folder / "video.mp4").exists()}
    print("| Rotation error / position error / alignment / time a frame | Ours | SIFT + PnP chain | Reference poses |")
    for name, scene in (scenes | {"the sample": sample_scene()}).items():
        frames = scene.frames[torch.arange(len(scene))]
        row = f"| {name} |"
        for ours in (True, False):
            start = time.perf_counter()
            found = solve_camera(frames, scene.depth, scene.camera.intrinsics[0]).c2w if ours else chain(scene)
            each = 1000 * (time.perf_counter() - start) / len(scene)
            row += " {:.2f}° / {:.1f}% / {:.1f} dB / {:.0f} ms |".format(
                *errors(found, scene.camera.c2w), alignment(scene, found), each
            )
        print(f"{row} {alignment(scene, scene.camera.c2w):.1f} dB |", flush=True)
    print(machine())


if __name__ == "__main__":
    main()
