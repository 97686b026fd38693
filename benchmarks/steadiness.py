"""Steadiness of real networks' depth: python -m benchmarks.steadiness FOOTAGE [--frames N] [--clips NAME...]

Each clip goes through Scene From Depth with its defaults, and is warped at 832 wide to an orbit that is held at 15°.
Shake is that of benchmarks.stabilize. "As given" is the network's own depth, with the same lens and depth ratio.
"""

import argparse
import dataclasses
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from wiw_core import Scene, warp
from wiw_core.camera.moves import make_rig, orbit
from wiw_core.depth.files import read_depth
from wiw_core.images import as_bytes
from wiw_core.media.video_reader import read_video
from wiw_core.render.fill import filled
from wiw_core.scene.load import Source, scene_from_depth
from wiw_core.scene.subject import find_subject

from .meters import machine
from .stabilize import shake

WIDTH, DEGREES = 832, 15
NETWORKS = {"depthcrafter": "DepthCrafter", "depth_anything_2": "Depth Anything 2"}


def cases(folder: Path) -> Iterator[tuple[str, str, Path, Path]]:
    """Each clip's name, its network, its video and its depth."""
    for video in sorted(folder.glob("*/video.mp4")):
        for stem, network in NETWORKS.items():
            yield video.parent.name, network, video, video.with_stem(stem)
    yield "hair", "DepthCrafter", folder / "hair_side_by_side.mp4", folder / "hair_side_by_side.mp4"


def as_given(scene: Scene, disparity: Tensor) -> Scene:
    """The scene with `disparity` in place of its depth, under the one scale and offset that fit that depth best."""
    scale, offset = np.polyfit(disparity[:, ::8, ::8].flatten(), 1 / scene.depth[:, ::8, ::8].flatten(), 1)
    return dataclasses.replace(scene, depth=1 / (scale * disparity + offset).clamp(min=0))


def orbited(scene: Scene, size: tuple[int, int]) -> Tensor:
    rig = make_rig(scene.camera, scene.camera, find_subject(scene))
    camera = orbit(rig, torch.ones(len(scene), dtype=torch.float64), DEGREES).resized(size)
    return torch.cat([as_bytes(filled(picture)) for picture in warp(scene, camera).pictures()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("footage", type=Path)
    parser.add_argument("--frames", type=int, default=24, help="how many of each clip's first frames; 0 is all")
    parser.add_argument("--clips", nargs="+", help="only these, such as camel")
    options = parser.parse_args()
    print("| Clip | Network | Source's shake | Limit | As given | Steadied |")
    for name, network, video, depth in cases(options.footage / "network"):
        if options.clips and name not in options.clips:
            continue
        maps = read_depth(depth, count=options.frames)
        scene = scene_from_depth(Source(read_video(video, max_frames=options.frames)), maps)
        size = (WIDTH, round(WIDTH * scene.size[1] / scene.size[0]))
        source = shake(scene.pixels(torch.arange(len(scene)), size))
        before, after = (shake(orbited(each, size)) for each in (as_given(scene, maps.values), scene))
        print(f"| {name} | {network} | {source:.2f} | {1.5 * source + 0.2:.2f} | {before:.2f} | {after:.2f} |")
    print(machine())


if __name__ == "__main__":
    main()
