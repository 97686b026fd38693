"""Shake before and after the weight-free stabiliser: python -m benchmarks.stabilize VIDEO... [--out FOLDER]

Shake is the mean over frames of the median tracked point's acceleration, in pixels per frame².
"""

import argparse
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from wiw_core import warp
from wiw_core.camera.smoothing import SMOOTH_SECONDS, smooth_camera
from wiw_core.images import as_bytes
from wiw_core.media.video_reader import read_video
from wiw_core.media.video_writer import write_video
from wiw_core.render.fill import filled
from wiw_core.render.view import Picture
from wiw_core.scene.assemble import assemble_scene

from .meters import machine


def shake(frames: Tensor) -> float:
    """Corners are found afresh in each frame, and followed to the frames before and after."""
    images = [cv2.cvtColor(frame.contiguous().numpy(), cv2.COLOR_RGB2GRAY) for frame in as_bytes(frames)]
    medians = []
    for before, image, after in zip(images, images[1:], images[2:]):
        points = cv2.goodFeaturesToTrack(image, 400, 0.01, 8)
        (back, found_back, _), (ahead, found_ahead, _) = (
            cv2.calcOpticalFlowPyrLK(image, other, points, points.copy()) for other in (before, after)
        )
        found = (found_back & found_ahead)[:, 0] > 0
        medians.append(np.median(np.linalg.norm((back + ahead - 2 * points)[found, 0], axis=1)))
    return float(np.mean(medians))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, help="also write the results here")
    options = parser.parse_args()
    print("| Clip | Shake before | After | Pixels with evidence, own frame → whole clip | Time a frame |")
    for path in options.videos:
        footage, start = read_video(path), time.perf_counter()
        scene = assemble_scene(footage, None)
        camera = smooth_camera(scene.camera, SMOOTH_SECONDS * float(scene.playback.frame_rate))
        picture = warp(scene, camera).picture()
        frames = torch.cat([filled(Picture(*frame)) for frame in zip(*(each.split(1) for each in picture))])
        each = 1000 * (time.perf_counter() - start) / len(scene)
        own, whole = (
            100 * float((s > 0).float().mean()) for s in (warp(scene, camera, False).support, picture.support)
        )
        before = shake(footage.frames[torch.arange(len(scene))])
        print(f"| {path.stem} | {before:.2f} | {shake(frames):.2f} | {own:.1f}% → {whole:.1f}% | {each:.0f} ms |")
        if options.out:
            write_video(options.out / f"{path.stem}_stabilized.mp4", [frames], scene.playback)
    print(machine())


if __name__ == "__main__":
    main()
