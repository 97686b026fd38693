"""Score the history bank's choices in the ray-traced courtyard: python -m benchmarks.history"""

import argparse
import itertools
import random
import time
from collections.abc import Iterator

import torch
from torch import Tensor

from tools.sample import courtyard
from tools.sample.tracer import is_seen, trace
from wiw_core.camera.moves import Timing, move_camera
from wiw_core.grid import CHUNK, FRAMES_PER_LATENT
from wiw_core.memory.window import Window
from wiw_core.sampling.history import DEFAULT_LATENTS, History
from wiw_core.sampling.shot_job import plan_history
from wiw_core.scene.shot import Shot, set_up_shot
from wiw_core.scene.subject import find_subject

from .meters import machine

REVISITED = 0.05  # of a view: seen before, and by no latent in the window
PATHS: dict[str, tuple[str, dict[str, float]]] = {
    "Pan 150°": ("pan", {"degrees_right": 150}),
    "Tilt 140°": ("tilt", {"degrees_up": 140}),
    "Orbit 170°": ("orbit", {"degrees_right": -170}),
    "Crane": ("crane", {"distance_up": 4}),
    "Truck": ("truck", {"distance_right": 4}),
}


def path_shot(move: str, amounts: dict[str, float], frames: int = 189, returning: bool = True) -> Shot:
    """One moment of the courtyard, under a move."""
    scene = courtyard.film(courtyard.source_camera(1, (160, 96)), samples=1)
    still = scene.camera[[0] * frames]
    timing = Timing(0, -1, "linear", returning)
    return set_up_shot(
        scene, move_camera(still, still, find_subject(scene).expand(frames, 3), move, timing, False, **amounts)
    )


def _covered(seen: Tensor, rows: Tensor) -> Tensor:
    """The share of the points that each set of `rows` [sets, K] sees."""
    return torch.cat([seen[some].any(1).float().mean(1) for some in rows.split(2048)])


def score(shot: Shot, history: History, count: int) -> list[tuple[float, float]]:
    """True coverage over that of the best `count` latents: of the whole view, and of what the window lacks.

    Chunks that read are scored, and so, at zero, are those that should have.
    """
    camera, shapes, scores = shot.working[::FRAMES_PER_LATENT].resized((32, 18)), courtyard.shapes_at(0), []
    for start, chosen in zip(range(0, len(camera), CHUNK), history.reads):
        window = Window().sees(start)
        if not (evicted := [n for n in range(start) if n not in window]):
            continue
        hits = [trace(shapes, camera.c2w[n], camera.intrinsics[n], camera.size) for n in range(start, start + CHUNK)]
        seen = torch.stack(
            [
                torch.cat(
                    [is_seen(shapes, each, camera.c2w[n], camera.intrinsics[n], camera.size).flatten() for each in hits]
                )
                for n in range(start)
            ]
        )
        if not chosen:
            scores += [(0.0, 0.0)] * bool((seen[evicted].any(0) & ~seen[window].any(0)).float().mean() > REVISITED)
            continue
        sets = torch.tensor(list(itertools.combinations(evicted, min(count, len(evicted)))))
        ours = torch.tensor([[latent.number for latent in chosen]])
        alone, lacking = (
            float((_covered(part, ours) / _covered(part, sets).max()).nan_to_num(1))
            for part in (seen, seen[:, ~seen[window].any(0)])
        )
        scores.append((alone, lacking))
    return scores


def _random_paths(count: int) -> Iterator[Shot]:
    choose = random.Random(1)
    for _ in range(count):
        move, amounts = choose.choice(list(PATHS.values()))
        factor = choose.uniform(0.5, 1.4) * (1 if move == "crane" else choose.choice((-1, 1)))
        yield path_shot(move, {name: factor * amount for name, amount in amounts.items()}, choose.randrange(150, 230))


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    print("| There and back | Chunks | Of the best K: mean / worst | Of what the window lacks | Most held |")
    cases = {name: [path_shot(*path)] for name, path in PATHS.items()} | {"20 random paths": list(_random_paths(20))}
    for name, shots in cases.items():
        plans = [plan_history(shot) for shot in shots]
        scores = 100 * torch.tensor([each for pair in zip(shots, plans) for each in score(*pair, DEFAULT_LATENTS)])
        chunks, held = sum(len(plan.reads) for plan in plans), max(plan.most_held(Window()) for plan in plans)
        print(
            f"| {name} | {len(scores)} of {chunks} |",
            *(f"{each.mean():.1f} / {each.min():.1f} |" for each in scores.T),
            f"{held} |",
        )
    for frames in (400, 4000):
        shot, start = path_shot(*PATHS["Pan 150°"], frames), time.perf_counter()
        held = plan_history(shot).most_held(Window())
        print(f"{frames} frames: planned in {time.perf_counter() - start:.1f} s, holding {held} of {len(shot.steps)}")
    print(machine())


if __name__ == "__main__":
    main()
