"""Score Finish and the correspondences on the sample's scene, where the truth is known: python -m benchmarks.finish"""

import argparse
import dataclasses
import time

import torch
import torch.nn.functional as F
from torch import Tensor

from tools.sample import courtyard
from tools.sample.tracer import is_seen, trace
from wiw_core import Camera, Scene, warp
from wiw_core.camera.camera import project
from wiw_core.camera.moves import Timing, move_camera
from wiw_core.camera.poses import transform
from wiw_core.evidence.links import link_shot
from wiw_core.grid import TOKEN_PIXELS, Size, frames_of
from wiw_core.images import box_mean, resize
from wiw_core.render.finish import finish
from wiw_core.scene.sample import sample_scene
from wiw_core.scene.shot import Shot, set_up_shot
from wiw_core.scene.subject import find_subject

from .meters import machine
from .warp_cases import soften


def orbiting(scene: Scene, degrees: float) -> Camera:
    """Riding on the source camera, that far round from frame 1 on."""
    return move_camera(scene.camera, scene.camera, find_subject(scene), "orbit", Timing(0, 1), degrees_right=degrees)


def stand_in_take(truth: Tensor, size: Size) -> Tensor:
    """The true view shrunk, blurred, and drifting in colour as the shot goes on."""
    planes = resize(truth, size).permute(0, 3, 1, 2)
    blurred = planes.lerp(box_mean(planes.flatten(0, 1), 1).view_as(planes), 0.8).permute(0, 2, 3, 1)
    drift = torch.linspace(0.3, 1, len(truth))[:, None, None, None]
    return (blurred * (1 + drift * torch.tensor([0.06, -0.02, -0.08])) + drift * torch.tensor([0.01, 0, 0.03])).clamp(
        0, 1
    )


def psnr(first: Tensor, second: Tensor, where: Tensor) -> float:
    return float(-10 * (first - second)[where].square().mean().log10())


def score_finish(shot: Shot, truth: Tensor, take: Tensor) -> dict[str, float]:
    """Gains in dB over bicubic enlargement, and the flicker of each one's error."""
    plain = F.interpolate(take.permute(0, 3, 1, 2), truth.shape[1:3], mode="bicubic").permute(0, 2, 3, 1).clamp(0, 1)
    start = time.perf_counter()
    ours = torch.cat(list(finish(shot, take)))
    seconds, supported = (time.perf_counter() - start) / len(take), warp(shot.scene, shot.camera).support > 0
    flicker = [float((each - truth).diff(dim=0).abs().mean()) for each in (ours, plain)]
    return {
        "dB on supported pixels": psnr(ours, truth, supported) - psnr(plain, truth, supported),
        "dB elsewhere": psnr(ours, truth, ~supported) - psnr(plain, truth, ~supported),
        "flicker over bicubic's": flicker[0] / flicker[1],
        "seconds a frame": seconds,
    }


def score_links(shot: Shot, moments: Tensor) -> dict[str, float]:
    """Percentages over the tokens' centres. A link is right if it is within one token of where the source shows that
    surface at the linked moment. `moments` are the scene's frames as times of the courtyard."""
    links, weights = link_shot(shot)
    camera, (rows, columns) = shot.working, links.shape[1:]
    source, shown = shot.scene.camera.resized(camera.size), shot.scene.frames_shown(camera)
    centres, counts, weight_sums = camera.resized((columns, rows)), torch.zeros(3, 3), torch.zeros(2, 2)
    for latent in range(1, len(links)):
        moment = frames_of(latent)[-1]
        shapes = courtyard.shapes_at(float(moments[shown[moment]]))
        hits = trace(shapes, centres.c2w[moment], centres.intrinsics[moment], centres.size)
        points = torch.where(hits.depth.isinf()[..., None], 1e6 * hits.rays, hits.points)
        right, linked = torch.zeros(rows, columns, dtype=torch.bool), links[latent] >= 0
        origin, token = links[latent] // (rows * columns), links[latent] % (rows * columns)
        for other in origin[linked].unique().tolist():
            frame = int(shown[frames_of(other)[-1]])
            anchors = [
                torch.tensor([s.anchor for s in each]) for each in (courtyard.shapes_at(float(moments[frame])), shapes)
            ]
            then = points + (anchors[0] - anchors[1])[hits.shape] * (hits.shape >= 0)[..., None]
            place = project(transform(source.c2w[frame].inverse(), then), source.intrinsics[frame]) // TOKEN_PIXELS
            right |= (origin == other) & (
                (place - torch.stack((token % columns, token // columns), -1)).abs() <= 1
            ).all(-1)
        seen = is_seen(shapes, hits, source.c2w[shown[moment]], source.intrinsics[shown[moment]], camera.size)
        for row, where in enumerate((seen, ~seen, linked & (origin != latent))):
            counts[row] += torch.stack([where.sum(), (where & linked).sum(), (where & right).sum()])
        for row, where in enumerate((right, linked & ~right)):
            weight_sums[row] += torch.stack([weights[latent][where].sum(), where.sum()])
    return {
        "seen tokens linked": float(100 * counts[0, 1] / counts[0, 0]),
        "of those, right": float(100 * counts[0, 2] / counts[0, 1]),
        "hidden tokens linked": float(100 * counts[1, 1] / counts[1, 0]),
        "links across time that are right": float(100 * counts[2, 2] / counts[2, 1]),
        "mean weight of right links": float(weight_sums[0, 0] / weight_sums[0, 1]),
        "mean weight of wrong links": float(weight_sums[1, 0] / weight_sums[1, 1]),
    }


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    sample = sample_scene()
    shot = set_up_shot(sample, orbiting(sample, 20))
    print("Links:", {name: round(value, 2) for name, value in score_links(shot, sample.camera.time).items()})
    source = courtyard.source_camera(size=(1280, 720))[30:36]
    scene = courtyard.film(source, samples=1)
    camera = orbiting(scene, 15)
    truth = courtyard.film(dataclasses.replace(camera, time=source.time), samples=1).frames
    assert isinstance(truth, Tensor)
    for name, depth in (("sharp", scene.depth), ("soft", soften(scene.depth)), ("5% wrong", scene.depth * 1.05)):
        shot = set_up_shot(dataclasses.replace(scene, depth=depth), camera)
        scores = score_finish(shot, truth, stand_in_take(truth, (560, 320)))
        print(f"Finish, {name} depth:", {key: round(value, 2) for key, value in scores.items()})
    print(machine())


if __name__ == "__main__":
    main()
