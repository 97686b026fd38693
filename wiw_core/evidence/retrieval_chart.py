"""A retrieval plan as a picture: one row for each chunk, and one column for each latent that exists."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from ..grid import CHUNK, frame_count
from .blocks import Latent

WIDTH, LEFT, TOP, RIGHT, BOTTOM, TALLEST = 720, 64, 92, 16, 16, 480
PAPER, INK = (34, 34, 34), (225, 225, 225)
COLOURS = {
    "forgotten": (66, 66, 66),
    "in the window": (70, 110, 165),
    "being made": (225, 225, 225),
    "read again": (255, 165, 40),
}


def retrieval_chart(
    reads: Sequence[Sequence[Latent]], in_window: Callable[[int], Sequence[int]], takes: Sequence[int], lead_in: int
) -> Tensor:
    """[H, W, 3]. `takes` has the number of latents in each other take."""
    starts = list(itertools.accumulate((count + 1 for count in (len(reads) * CHUNK, *takes)), initial=0))
    cells = np.full((len(reads), starts[-1] - 1, 3), COLOURS["forgotten"], np.uint8)
    cells[:, [start - 1 for start in starts[1:-1]]] = PAPER
    for chunk, (row, latents) in enumerate(zip(cells, reads)):
        row[chunk * CHUNK : starts[1]] = PAPER
        row[list(in_window(chunk * CHUNK))] = COLOURS["in the window"]
        row[chunk * CHUNK : (chunk + 1) * CHUNK] = COLOURS["being made"]
        row[[starts[run + 1] + number for run, number in latents]] = COLOURS["read again"]
    across, down = max(1, (WIDTH - LEFT - RIGHT) // cells.shape[1]), max(1, min(22, TALLEST // len(reads)))
    grid = cells.repeat(down, 0).repeat(across, 1)
    if min(across, down) > 4:
        grid[down - 1 :: down], grid[:, across - 1 :: across] = PAPER, PAPER

    picture = Image.new("RGB", (max(WIDTH, LEFT + grid.shape[1] + RIGHT), TOP + len(grid) + BOTTOM), PAPER)
    picture.paste(Image.fromarray(grid), (LEFT, TOP))
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(15)
    count = sum(map(bool, reads))
    summary = (
        f"{count} of {len(reads)} chunks read earlier moments."
        if count
        else "Nothing is revisited, so this costs nothing."
    )
    pen.text((12, 10), summary, INK, font)
    for number, (name, colour) in enumerate(COLOURS.items()):
        pen.rectangle((12 + 150 * number, 42, 24 + 150 * number, 54), colour)
        pen.text((32 + 150 * number, 39), name, INK, font)
    pen.text((12, TOP - 22), "frame", INK, font)
    for run, start in enumerate(starts[:-1]):
        pen.text((LEFT + start * across, TOP - 22), f"take {run - 1}" if run else "this run", INK, font)
    for chunk in range(0, len(reads), -(-22 // down)):
        pen.text((12, TOP + chunk * down), str(max(0, frame_count(chunk * CHUNK) - lead_in)), INK, font)
    return torch.from_numpy(np.array(picture)) / 255
