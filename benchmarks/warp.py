"""Score and time the warp: python -m benchmarks.warp [--aloe FOLDER]

FOLDER is OpenCV's examples/data (Debian's opencv-doc), which holds the aloe pair.
"""

import argparse
import dataclasses
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import torch

from wiw_core import Camera, Scene, warp
from wiw_core.camera.camera import lift, project
from wiw_core.camera.moves import Timing, move_camera
from wiw_core.camera.poses import between, transform
from wiw_core.images import pick, pixel_centres, resize
from wiw_core.scene.sample import sample_scene
from wiw_core.scene.subject import find_subject

from . import clip_cases, warp_cases
from .meters import machine
from .warp_cases import soften

CPU = torch.device("cpu")


def _row(name: str, *scores: dict[str, float]) -> None:
    print(f"| {name} |" + "".join(f" {each['recovered']:.1f} / {each['wrong']:.2f} |" for each in scores), flush=True)


def _soft(scene: Scene) -> Scene:
    return dataclasses.replace(scene, depth=soften(scene.depth))


def single_frames(aloe: Path | None) -> None:
    def scores(case: warp_cases.Case) -> list[dict[str, float]]:
        views = (warp(scene, case.camera) for scene in (_soft(case.scene), case.scene))
        return [case.score(view.rgb[0], view.support[0]) for view in views]

    print("| Recovered % / wrong % | Soft depth | Sharp depth |")
    rooms = (warp_cases.room(f"room, {name}", c2w) for name, c2w in warp_cases.ROOM_MOVES.items())
    for case in (warp_cases.motorcycle(), *([warp_cases.aloe(aloe)] if aloe else ()), *rooms):
        _row(case.name, *scores(case))
    for name, pull_back in (("20 random rooms", False), ("20 random pull-backs", True)):
        found = list(zip(*map(scores, warp_cases.random_rooms(20, pull_back=pull_back))))
        _row(f"{name}, mean", *({key: statistics.mean(s[key] for s in each) for key in each[0]} for each in found))
        _row(f"{name}, most wrong", *(max(each, key=lambda score: score["wrong"]) for each in found))


def whole_clips() -> None:
    print("| Hidden background recovered % / wrong % | Soft depth | Soft, with a mask | Sharp depth |")

    def score(clip: clip_cases.Clip, scene: Scene) -> dict[str, float]:
        frames = [2, len(scene) // 2, len(scene) - 4]
        return clip.score(warp(scene, clip.camera), warp(scene, clip.camera, whole_clip=False), frames)

    scene = sample_scene()
    camera = move_camera(scene.camera, scene.camera, find_subject(scene), "orbit", Timing(0, 1), degrees_right=15)
    sample = clip_cases.sample_clip(scene, camera)
    filmed = dataclasses.replace(sample, name="the sample, against antialiased truth", rays=2)
    for clip in (*clip_cases.clips(), sample, filmed):
        bare = dataclasses.replace(clip.scene, mask=None)
        _row(clip.name, *(score(clip, each) for each in (_soft(bare), _soft(clip.scene), bare)))


def plain_splat(scene: Scene, camera: Camera) -> torch.Tensor:
    """The unit of time: each pixel goes to its nearest target pixel, through a z-buffer."""
    width, height = camera.size
    points = lift(*pixel_centres(scene.size), scene.depth[0], scene.camera.intrinsics[0]).flatten(0, 1)
    points = transform(between(camera.c2w[0], scene.camera.c2w[0]), points)
    u, v = project(points, camera.intrinsics[0]).floor().long().T
    inside = (u >= 0) & (u < width) & (v >= 0) & (v < height) & (points[:, 2] > 0)
    pixel, depth, colour = (
        (v * width + u)[inside],
        points[inside, 2],
        scene.frames[torch.tensor([0])].view(-1, 3)[inside],
    )
    front = depth == torch.full((width * height,), torch.inf).scatter_reduce_(0, pixel, depth, "amin")[pixel]
    return torch.zeros(width * height, 3).index_put_((pixel[front],), colour[front])


def _cpu_seconds(call: Callable[[], object], repeats: int = 7) -> float:
    times = []
    for _ in range(repeats + 1):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return statistics.median(times[1:])


def speed() -> None:
    torch.set_num_threads(1)
    case = warp_cases.motorcycle()
    frames, depth = resize(case.scene.frames[torch.tensor([0])], (832, 561)), pick(case.scene.depth, (832, 561))
    source = Camera(torch.eye(4)[None], torch.tensor([[1117.2, 1117.2, 416, 232]]), (832, 464))
    scene = Scene(frames[:, 48:512].contiguous(), soften(depth)[:, 48:512].contiguous(), source)
    for degrees in (3, 30):
        camera = dataclasses.replace(source, c2w=warp_cases.orbited(degrees, float(scene.depth.median()))[None])
        splat = _cpu_seconds(lambda: plain_splat(scene, camera))  # noqa: B023
        ours = _cpu_seconds(lambda: warp(scene, camera, device=CPU).rgb)  # noqa: B023
        print(f"One frame, {degrees}° orbit: {ours * 1000:.0f} ms, {ours / splat:.1f} splats of {splat * 1000:.0f} ms")
    for count in (33, 330):
        clip = clip_cases.room_clip(
            "",
            lambda t: (5 * t - 2, 0, 10),
            lambda t: warp_cases.placed((3 * t, 0, 0)),
            warp_cases.orbited(20, 10),
            count,
        )
        view = warp(_soft(clip.scene), clip.camera, device=CPU)
        each = _cpu_seconds(lambda: sum(1 for _ in view.pictures()), repeats=1) / count  # noqa: B023
        print(f"With the whole clip, {count} frames: {each * 1000:.0f} ms a frame, which is {each / splat:.1f} splats")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--aloe", type=Path)
    aloe = parser.parse_args().aloe
    single_frames(aloe)
    whole_clips()
    speed()
    print(machine())


if __name__ == "__main__":
    main()
