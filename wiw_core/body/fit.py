"""From posed bodies to an avatar in a scene."""

import dataclasses
from collections.abc import Sequence

import torch

from ..images import same_aspect
from ..progress import SILENT, Progress
from ..scene.bars import lens_without_bars
from ..scene.scene import Scene
from .align import align
from .gaussians import Gaussians, bind, match_pose
from .paint import paint
from .people import Avatar, Bodies, Person
from .register import register

MAX_POSES = 256  # compared with a Gaussian avatar


def _for_clip(bodies: Bodies, scene: Scene) -> Bodies:
    """With one pose for each filmed frame."""
    count, camera = scene.filmed, bodies.camera and lens_without_bars(bodies.camera, scene)
    if (len(bodies) != count and bodies.ending == "another clip") or (
        len(bodies) > count and bodies.ending == "person gone"
    ):
        raise ValueError(f"The body has {len(bodies)} frames and the clip has {count}. Make both from the same range.")
    if camera and not same_aspect(camera.size, scene.size):
        raise ValueError(
            f"The body was posed in a picture of {camera.size}, which is not the shape of the clip's {scene.size}. "
            "One of them is rotated, cropped or from another clip."
        )
    frames = torch.arange(count).clamp(max=len(bodies) - 1)
    there = (frames == torch.arange(count)) | (bodies.ending == "pose held")
    people = [
        dataclasses.replace(each, vertices=each.vertices[frames], present=each.present[frames] & there)
        for each in bodies.people
    ]
    return Bodies(people, camera and camera[frames])


def _dressed(people: Sequence[Person], gaussians: Gaussians) -> list[Person]:
    """The Gaussians go to the person whose pose they match best."""
    matches = []
    for person in people:
        frames = person.present.nonzero()[:, 0]
        poses = [person.vertices[frame] for frame in frames[:: -(-len(frames) // MAX_POSES)]]
        matches.append(match_pose(gaussians, poses + [person.rest] * (person.rest is not None), person.faces))  # type: ignore[list-item]
    best = min(matches, key=lambda match: match.residual)
    return [
        dataclasses.replace(person, gaussians=bind(gaussians, match, person.faces)) if match is best else person
        for person, match in zip(people, matches)
    ]


def fit_avatar(
    bodies: Bodies,
    scene: Scene,
    gaussians: Gaussians | None = None,
    repaint: bool = False,
    others: Avatar | None = None,
    progress: Progress = SILENT,
) -> Avatar:
    """Align `bodies` to `scene`, and colour from the clip those that have no colours, or with `repaint`, all.

    `others` are people already fitted, whom the result includes.
    """
    if others:
        others.require_scene(scene)
    bodies = _for_clip(bodies, scene)
    people = _dressed(bodies.people, gaussians) if gaussians else bodies.people
    placed = (
        align(person, bodies.camera, scene, progress) if bodies.camera else register(person, scene, progress)
        for person in people
    )
    if not (people := [person for person in placed if person]):
        raise ValueError("The scene has no depth where the body is. Make it with Estimate Depth, from the same clip.")
    everyone = [*(others.people if others else ()), *people]

    def coloured(person: Person) -> Person:
        if person.gaussians or (person.skin and not repaint):
            return person
        hiding = [each for each in everyone if each is not person and each.in_clip]
        return dataclasses.replace(person, skin=paint(person, hiding, scene, progress))

    return Avatar.in_scene([*everyone[: -len(people)], *map(coloured, people)], scene)
