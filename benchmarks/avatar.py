"""Score and time body evidence against a true rear view: python -m benchmarks.avatar FIGURE.glb"""

import argparse
import dataclasses
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F

from tools.sample import courtyard
from tools.sample.rig import robot_rig
from wiw_core import Camera, Scene, warp
from wiw_core.body.avatar_view import render_avatar
from wiw_core.body.draw import Drawer
from wiw_core.body.fit import fit_avatar
from wiw_core.body.formats import read_body
from wiw_core.body.formats.mhr import read_mhr
from wiw_core.body.gaussians import Gaussians, Match, bind
from wiw_core.body.people import Avatar, Person
from wiw_core.body.skin import Skin, interpolate, texel_levels, texels
from wiw_core.camera.moves import Timing, move_camera
from wiw_core.render.fill import filled
from wiw_core.scene.subject import find_subject

from .figures import as_detected, film, standing_in_the_courtyard
from .meters import machine
from .warp_cases import soften

SIZE = (832, 464)


class Score(NamedTuple):
    iou: float  # of the silhouettes, in the worst frame
    scale_error: float  # in the worst frame
    colour_error: float  # mean absolute, on the true subject, in 0..1
    warp_error: float  # the same for the filled warp alone


def orbited(scene: Scene, degrees: float) -> Camera:
    """Every frame at the end of that orbit."""
    subject = find_subject(scene)
    ends = [
        move_camera(scene.camera[[n]], scene.camera[[n]], subject[[n]], "orbit", Timing(), degrees_right=degrees)
        for n in range(len(scene))
    ]
    return dataclasses.replace(scene.camera, c2w=torch.cat([each.c2w for each in ends]))


def score(avatar: Avatar, scene: Scene, camera: Camera, truth: Scene, true_vertices: torch.Tensor) -> Score:
    assert truth.mask is not None and isinstance(truth.frames, torch.Tensor)
    alone = warp(scene, camera)
    body, shown = render_avatar(avatar, scene, alone).body.picture(), scene.frames_shown(camera)
    drawn = body.support > 0
    iou = (drawn & truth.mask).sum((1, 2)) / (drawn | truth.mask).sum((1, 2))
    ours, true = (
        (each[shown] - each[shown].mean(1, keepdim=True)).norm(dim=(1, 2))
        for each in (avatar.people[0].vertices, true_vertices)
    )
    errors = (float((filled(each) - truth.frames)[truth.mask].abs().mean()) for each in (body, alone.picture()))
    return Score(float(iou.min()), float((ours / true - 1).abs().max()), *errors)


def gaussians_on(person: Person, frame: int = 0, count: int = 160_000) -> Gaussians:
    """Round Gaussians on a coloured figure's surface."""
    assert person.skin
    face, weights = texels(person.skin.levels)
    chosen = torch.randperm(len(face), generator=torch.Generator().manual_seed(0))[:count]
    centres = interpolate(person.vertices[frame], person.faces[face[chosen]], weights[chosen])
    axes = torch.eye(3).expand(len(chosen), 3, 3) * 0.7 * person.bulk / len(chosen) ** 0.5
    return Gaussians(centres, axes, F.pad(person.skin.colours[chosen, :3], (0, 1), value=0.9))


def _seconds(work: Callable[[], Any], repeats: int = 5) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return sorted(times)[repeats // 2]


def _timings() -> None:
    torch.set_num_threads(1)
    rig = robot_rig([0], detail=3.05)
    vertices, faces = rig.vertices(), torch.from_numpy(rig.faces)
    levels = texel_levels(vertices[0], faces)
    person = Person(
        faces, vertices, torch.ones(1, dtype=torch.bool), Skin(levels, torch.rand(len(texels(levels)[0]), 4))
    )
    dressed = dataclasses.replace(person, gaussians=bind(gaussians_on(person), Match(0, 0, vertices[0]), faces))
    whole = courtyard.source_camera(1, SIZE)
    for name, zoom, figure in (
        ("whole figure", 1.3, person),
        ("filling the frame", 11, person),
        ("160,000 Gaussians", 1.3, dressed),
    ):
        centre = torch.tensor([0, 0, 30 * zoom, -45 * zoom]) * (zoom > 2)
        camera = dataclasses.replace(whole, intrinsics=whole.intrinsics * torch.tensor([zoom, zoom, 1, 1]) + centre)
        draw = Drawer([figure], torch.device("cpu"))
        covered, seconds = (draw(camera).support > 0).float().mean(), _seconds(lambda: draw(camera))  # noqa: B023
        print(f"{len(faces)} faces, {name}, {covered:.0%} of 832x464, one thread: {seconds:.3f} s a frame")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figure", type=Path, help="a textured, animated glTF, such as Khronos's CesiumMan.glb")
    blank = courtyard.film(courtyard.source_camera(1, (64, 36)), samples=1)
    bodies = read_body(parser.parse_args().figure, blank, use_camera=False)
    true = standing_in_the_courtyard(bodies.people[0])
    sharp = film(true, courtyard.source_camera(len(bodies), SIZE))
    scene = dataclasses.replace(sharp, depth=soften(sharp.depth))
    camera = orbited(scene, -120)[:: len(scene) // 5]
    truth, detected = film(true, camera), read_mhr(as_detected([true], scene.camera))
    cases: dict[str, Callable[[], Avatar]] = {
        "Detector's mesh, coloured from the clip": lambda: fit_avatar(detected, dataclasses.replace(scene, mask=None)),
        "The same, with a subject mask": lambda: fit_avatar(detected, scene),
        "The same, with Gaussians": lambda: fit_avatar(detected, scene, gaussians_on(true, 11)),
        "The glTF, stood on the mask": lambda: fit_avatar(bodies, scene),
    }
    print("| 120° orbit | Worst IoU | Worst scale error | Colour error of 255: avatar / warp alone | Fit, ms a frame |")
    for name, fit in cases.items():
        start, avatar = time.perf_counter(), fit()
        each, found = (
            1000 * (time.perf_counter() - start) / len(scene),
            score(avatar, scene, camera, truth, true.vertices),
        )
        errors = f"{255 * found.colour_error:.1f} / {255 * found.warp_error:.1f}"
        print(f"| {name} | {found.iou:.3f} | {found.scale_error:.1%} | {errors} | {each:.0f} |", flush=True)
    _timings()
    print(machine())


if __name__ == "__main__":
    main()
