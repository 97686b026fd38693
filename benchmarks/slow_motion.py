"""Score slow motion on held-out frames, against FFmpeg's minterpolate: python -m benchmarks.slow_motion VIDEO...

Every second frame is left out, and the rest are slowed eight times. PSNR compares the frame half way with the one that
was left out. Pops are the pixels that change by over 30/255 in the worst of the eight steps between two kept frames.
"""

import argparse
import statistics
from fractions import Fraction
from pathlib import Path

import av
import av.filter
import torch
from torch import Tensor

from wiw_core import Scene
from wiw_core.camera.camera import centred_intrinsics, still_camera
from wiw_core.images import as_bytes, as_float, size_of, within_area
from wiw_core.media.frames import read_frames
from wiw_core.media.video_reader import read_video
from wiw_core.scene.moments import Moments

from .meters import machine
from .warp_cases import WRONG_COLOUR

SLOWDOWN = 8
MAX_PIXELS = 832 * 480
PLACES = (0.25, 0.5, 0.75)  # fractions of each clip at which it is scored
BEFORE, AFTER = 2, 3  # kept frames on each side of the scored step, which minterpolate needs to start and to finish


def ours(kept: Tensor) -> Tensor:
    """The frames [SLOWDOWN + 1, H, W, 3] from kept frame BEFORE to the next."""
    size = size_of(kept)
    scene = Scene(kept, torch.ones(len(kept), 1, 1), still_camera(len(kept), centred_intrinsics(size), size))
    return Moments(scene, size, torch.device("cpu"))(BEFORE + torch.arange(SLOWDOWN + 1) / SLOWDOWN).colours


def minterpolate(kept: Tensor) -> Tensor:
    """The same frames from FFmpeg's filter, with its defaults, in full colour resolution and with no scene cuts."""
    graph, (width, height) = av.filter.Graph(), size_of(kept)
    source = graph.add("buffer", f"video_size={width}x{height}:pix_fmt=rgb24:time_base=1/1:frame_rate=1")
    steps = (("format", "yuv444p"), ("minterpolate", f"fps={SLOWDOWN}:scd=none"), ("format", "rgb24"))
    graph.link_nodes(source, *(graph.add(*step) for step in steps), graph.add("buffersink")).configure()
    for number, pixels in enumerate(kept):
        frame = av.VideoFrame.from_ndarray(pixels.contiguous().numpy(), format="rgb24")
        frame.pts, frame.time_base = number, Fraction(1)
        graph.vpush(frame)
    frames = [torch.from_numpy(graph.vpull().to_ndarray()) for _ in range((BEFORE + 1) * SLOWDOWN + 1)]
    return as_float(torch.stack(frames[BEFORE * SLOWDOWN :]))


def score(slowed: Tensor, held_out: Tensor) -> tuple[float, float]:
    """PSNR in dB, and pops as a percentage of the pixels."""
    error = (slowed[SLOWDOWN // 2] - as_float(held_out)).square().mean()
    pops = (slowed.diff(dim=0).abs().mean(-1) > WRONG_COLOUR).float().mean((1, 2)).max()
    return float(-10 * error.log10()), float(100 * pops)


def excerpts(path: Path) -> list[tuple[Tensor, Tensor]]:
    """For each of PLACES, the kept frames and the one that was left out after kept frame BEFORE."""
    footage, found = read_video(path), []
    for place in PLACES:
        frames = int(place * (len(footage.frames) - 2 * (BEFORE + AFTER))) + torch.arange(2 * (BEFORE + AFTER) + 1)
        pixels = as_bytes(read_frames(footage.frames, frames, within_area(footage.size, MAX_PIXELS)))
        found.append((pixels[::2], pixels[2 * BEFORE + 1]))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", type=Path, nargs="+")
    print("| PSNR, dB / pops, % | Here | minterpolate |")
    for path in parser.parse_args().videos:
        row, cases = f"| {path.parent.name}/{path.stem} |", excerpts(path)
        for method in (ours, minterpolate):
            scores = [score(method(kept), held_out) for kept, held_out in cases]
            row += " {:.1f} / {:.2f} |".format(*map(statistics.mean, zip(*scores)))
        print(row, flush=True)
    print(machine())


if __name__ == "__main__":
    main()
