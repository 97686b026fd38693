"""Score the shape that is recovered from 8-bit disparity with no lens: python -m benchmarks.shape FOOTAGE

The score is the mean distance, in pixels at 832 wide, between where each pixel lands under a 15° orbit and where it
should. FOOTAGE/rgbd has clips with true depth. The estimate was tuned on those, and on traced scenes 0 to 39.
"""

import argparse
import math
from pathlib import Path

import torch
from scipy.ndimage import distance_transform_edt
from torch import Tensor

from wiw_core import Scene
from wiw_core.camera.camera import centred_intrinsics, lift, project
from wiw_core.camera.poses import from_rotvec
from wiw_core.depth.maps import DepthMaps, extremes, to_geometry
from wiw_core.images import pick
from wiw_core.media.footage import Footage
from wiw_core.media.playback import Playback
from wiw_core.scene.assemble import assemble_scene

from .shape_cases import real_cases, traced_case

ORBIT, WIDTH, GRID = math.radians(15), 832, (64, 48)
TUNED_SEEDS = 40
RECIPES = ("Ours", "10 : 1 at 60°", "The authors': 11 : 1 at 90°", "The best offset at 60°")


def as_published(depth: Tensor) -> DepthMaps:
    """Disparity scaled to 0..1 over the clip, in 8 bits. A sensor's holes are filled, since a network leaves none."""
    nearest, farthest = extremes(depth.clamp(max=1e6), positive=True)
    filled = torch.stack(
        [each[tuple(torch.from_numpy(distance_transform_edt(each <= 0, None, False, True)))] for each in depth]
    )
    disparity = ((1 / filled - 1 / farthest) / (1 / nearest - 1 / farthest)).clamp(0, 1)
    return DepthMaps((disparity * 255).round() / 255, False, "disparity")


def _landing(inverse_depth: Tensor, intrinsics: Tensor, size: tuple[int, int], pivot: Tensor) -> Tensor:
    """Where each sample of [T, h * w] lands when the camera circles the point seen at sample `pivot` [T, 1]."""
    u, v = torch.meshgrid(*((torch.arange(n) + 0.5) / n * side for n, side in zip(GRID, size)), indexing="xy")
    rays = lift(u.flatten(), v.flatten(), torch.ones(u.numel()), intrinsics)
    centre = (inverse_depth / inverse_depth.gather(1, pivot))[..., None] * rays[pivot]
    moved = (rays - centre) @ from_rotvec(torch.tensor([[0, ORBIT, 0]]))[0].float() + centre
    moved[..., 2].clamp_(min=0.05)
    return project(moved, intrinsics) * WIDTH / size[0]


def _samples(maps: Tensor) -> Tensor:
    """At most five frames at the size of GRID. Samples of samples are the same."""
    return pick(maps[torch.linspace(0, len(maps) - 1, min(5, len(maps))).long()], GRID)


def landing_error(truth: Scene, depth: Tensor, intrinsics: Tensor) -> float:
    """Both orbits circle the same pixel: one that is nearer than 70% of the middle of the picture."""
    true = _samples(truth.depth)
    true = true.reciprocal().where(true > 0, torch.nan)
    middle = torch.full_like(true, torch.nan)
    middle[:, 12:36, 16:48] = true[:, 12:36, 16:48]
    true, middle = true.flatten(1), middle.flatten(1)
    pivot = (middle - middle.nanquantile(0.7, dim=1, keepdim=True)).abs().nan_to_num(torch.inf).argmin(1, keepdim=True)
    expected = _landing(true, truth.camera.intrinsics[0].float(), truth.size, pivot)
    found = _landing(_samples(depth).flatten(1).reciprocal(), intrinsics.float(), truth.size, pivot)
    return float((found - expected).norm(dim=-1).clamp(max=WIDTH).nanmean())


def scores(truth: Scene) -> list[float]:
    """One for each of RECIPES."""
    maps = as_published(truth.depth)
    ours = assemble_scene(Footage(truth.frames[torch.arange(len(truth))], Playback()), to_geometry(maps, "disparity"))

    def fixed(offset: float, fov: float | None) -> float:
        return landing_error(truth, 1 / (_samples(maps.values) + offset), centred_intrinsics(truth.size, fov))

    best = min(fixed(offset, None) for offset in torch.logspace(-2.4, 1.5, 20).tolist())
    return [landing_error(truth, ours.depth, ours.camera.intrinsics[0]), fixed(1 / 9, None), fixed(0.1, 90), best]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("footage", type=Path)
    parser.add_argument("--aloe", type=Path, help="the folder of OpenCV's sample pictures, for one more real scene")
    parser.add_argument("--seeds", type=int, nargs=2, default=(TUNED_SEEDS, 2 * TUNED_SEEDS), metavar=("FROM", "TO"))
    options = parser.parse_args()
    print("| Landing error, px | " + " | ".join(RECIPES) + " | Ours worse than the authors' |")
    traced = map(traced_case, range(*options.seeds))
    for group, cases in (("Real", real_cases(options.footage, options.aloe)), ("Traced", traced)):
        rows = []
        for name, truth in cases:
            rows.append(scores(truth))
            print(f"| {name} | " + " | ".join(f"{each:.1f}" for each in rows[-1]) + " |", flush=True)
        table = torch.tensor(rows)
        means = " | ".join(f"{each:.1f}" for each in table.mean(0).tolist())
        print(f"| **{group}, mean of {len(rows)}** | {means} | {int((table[:, 0] > table[:, 2]).sum())} |")


if __name__ == "__main__":
    main()
