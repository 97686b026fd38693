"""Is full support honest? python -m benchmarks.support FOOTAGE

FOOTAGE/network/sintel_market_panels.mp4 shows a Sintel shot with its true inverse depth and four networks'. A token
lands as far off as the mean distance between where its pixels are and where the true depth would have put them.
"""

import argparse
import dataclasses
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from wiw_core import Camera, Scene, warp
from wiw_core.camera.camera import centred_intrinsics, still_camera
from wiw_core.camera.reprojection import pixel_index, transfer, transfer_matrix
from wiw_core.depth.colour_maps import table
from wiw_core.depth.maps import DEFAULT_DEPTH_RATIO
from wiw_core.evidence.support import token_means, token_support
from wiw_core.grid import TOKEN_PIXELS
from wiw_core.images import as_bytes, pick, pixel_centres, resize
from wiw_core.media.video_reader import read_video
from wiw_core.scene.subject import find_subject

from .meters import machine
from .warp_cases import orbited, placed, random_rooms, soften

CPU = torch.device("cpu")
PANELS = {"DepthCrafter": (1, 1), "Depth Anything 2": (2, 1), "NVDS": (2, 0), "ChronoDepth": (1, 0)}  # row, column
LABEL_ROWS, MARGIN = 84, 4  # pixels of a panel that its label covers, and that its neighbours bleed into
SIZE = (832, 288)
MOVES = {
    **{f"{degrees}° orbit": lambda pivot, degrees=degrees: orbited(degrees, pivot) for degrees in (2, 3, 5, 15)},
    "push-in by a tenth": lambda pivot: placed((0, 0, pivot / 10)),
}

Pair = tuple[Scene, Tensor]  # one frame with estimated depth, and its true depth [1, H, W]


def landing_errors(scene: Scene, true_depth: Tensor, c2w: Tensor) -> tuple[Tensor, Tensor]:
    """Each token's support ω, and how far off it lands, in pixels."""
    camera = Camera(c2w[None], scene.camera.intrinsics, scene.size)
    picture, (u, v) = warp(scene, camera, device=CPU).picture(), pixel_centres(scene.size)
    covered = picture.support > 0
    back = transfer_matrix(camera, scene.camera, CPU)[..., None, None]
    x, y, scale = transfer(back, u, v, torch.where(covered, 1 / picture.depth, 0))
    true = 1 / true_depth.take(pixel_index(x, y, scale, scene.size)[0])
    true_u, true_v, _ = transfer(transfer_matrix(scene.camera, camera, CPU)[..., None, None], x, y, true)
    error = token_means(torch.hypot(true_u - u, true_v - v) * covered) / token_means(covered.float())
    return token_support(token_means(picture.support)).flatten(), error.flatten()


def score(pairs: list[Pair], move: str) -> tuple[float, float]:
    """Percentages: the tokens with any support that have all of it, and those of them within half a token."""
    found = [
        landing_errors(scene, true, MOVES[move](float(find_subject(dataclasses.replace(scene, depth=true))[0, 2])))
        for scene, true in pairs
    ]
    support, error = map(torch.cat, zip(*found))
    return 100 * float((support == 1).sum() / (support > 0).sum()), 100 * float(
        (error[support == 1] <= TOKEN_PIXELS / 2).float().mean()
    )


def sintel(path: Path, count: int = 5) -> Iterator[tuple[str, list[Pair]]]:
    """Each network's inverse depth is fitted to the truth with a scale and an offset for each frame.

    The panels have no lens or offset, so the truth is taken to have the default ones.
    """
    footage = read_video(path)
    frames = as_bytes(footage.frames[torch.linspace(0, len(footage.frames) - 1, 2 * count + 1)[1::2].long()])
    width, height = footage.size[0] // 2, footage.size[1] // 3
    inferno = KDTree(table("inferno"))

    def panel(row: int, column: int) -> Tensor:
        rows = frames[:, row * height + LABEL_ROWS : (row + 1) * height - MARGIN]
        return rows[:, :, column * width + MARGIN : (column + 1) * width - MARGIN]

    def values(row: int, column: int) -> Tensor:
        return torch.from_numpy(inferno.query(pick(panel(row, column), SIZE).numpy())[1]) / 255

    colours, camera = resize(panel(0, 0), SIZE), still_camera(1, centred_intrinsics(SIZE), SIZE)
    true = values(0, 1) * (1 - 1 / DEFAULT_DEPTH_RATIO) + 1 / DEFAULT_DEPTH_RATIO
    for name, place in PANELS.items():
        pairs = []
        for frame, estimate, truth in zip(colours.split(1), values(*place).split(1), true.split(1)):
            scale, offset = np.polyfit(estimate.flatten()[::7], truth.flatten()[::7], 1).tolist()
            depth = 1 / (scale * estimate + offset).clamp(min=float(true.min()) / 2)
            pairs.append((Scene(frame, depth, camera, depth_error=torch.zeros(1, 1, 1)), 1 / truth))
        yield name, pairs


def rooms(count: int = 3) -> Iterator[tuple[str, list[Pair]]]:
    """Scenes as a script builds them, with no `depth_error`."""
    scenes = [case.scene for case in random_rooms(count)]
    yield "Rooms, soft depth", [(dataclasses.replace(each, depth=soften(each.depth)), each.depth) for each in scenes]
    yield "Rooms, exact depth", [(each, each.depth) for each in scenes]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("footage", type=Path)
    panels = parser.parse_args().footage / "network" / "sintel_market_panels.mp4"
    print(f"| Fully trusted % / of those, within half a token % | {' | '.join(MOVES)} |")
    for name, pairs in (*sintel(panels), *rooms()):
        cells = ("{:.0f} / {:.1f}".format(*score(pairs, move)).replace("nan", "-") for move in MOVES)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    print(machine())


if __name__ == "__main__":
    main()
