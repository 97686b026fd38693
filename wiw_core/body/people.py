"""Posed people: as their files give them, and fitted to a scene."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from ..camera.camera import Camera
from ..checks import require_shape
from ..scene.fingerprint import Fingerprint, require_match
from ..scene.scene import Scene
from .gaussians import BoundGaussians
from .mesh import bulk
from .skin import Skin

MAX_FACES = 2**20
MAX_POSED_VERTICES = 2**28  # vertices times frames: 3 GiB
MAX_PEOPLE = 32
MAX_GAP = 6  # frames without a detection that are bridged

# What it means when bodies have another length than their clip.
Ending = Literal["another clip", "person gone", "pose held"]


def require_small_enough(faces: int, vertices: int, frames: int) -> None:
    if faces > MAX_FACES or vertices * frames > MAX_POSED_VERTICES:
        raise ValueError(
            f"The body has {faces} faces and {vertices} vertices in {frames} frames. The limits are "
            f"{MAX_FACES} faces, and {MAX_POSED_VERTICES} for vertices times frames. Decimate the mesh."
        )


@dataclass(frozen=True, eq=False)
class Person:
    faces: Tensor  # [F, 3]
    vertices: Tensor  # [T, V, 3], with OpenCV axes; where the person is absent, a pose from a nearby frame
    present: Tensor  # [T]
    skin: Skin | None = None
    gaussians: BoundGaussians | None = None  # drawn in place of the mesh
    rest: Tensor | None = None  # [V, 3], the T-pose, if the body model has one
    in_clip: bool = True  # the clip shows this very pose

    def __post_init__(self) -> None:
        require_shape("A body's faces", self.faces.shape, ("F", 3))
        require_shape("A body's vertices", self.vertices.shape, (len(self.present), "V", 3))
        if self.faces.min() < 0 or self.faces.max() >= self.vertices.shape[1]:
            raise ValueError(f"A body's faces name vertices beyond its {self.vertices.shape[1]}.")
        if not self.vertices.sum((1, 2)).isfinite().all():
            raise ValueError("A body's vertices must be finite.")
        if not self.present.any() or not 0 < self.bulk < torch.inf:
            raise ValueError("A body must have a surface, and be present in some frame.")

    @functools.cached_property
    def typical(self) -> Tensor:
        """The pose halfway through the frames that have one."""
        return self.vertices[self.present.nonzero()[:, 0].median()]

    @functools.cached_property
    def bulk(self) -> float:
        return bulk(self.typical, self.faces)

    def at(self, time: float) -> Tensor | None:
        """The vertices at a fractional frame, or None if the person is absent. The last pose holds."""
        time = min(max(time, 0), len(self.present) - 1)
        before, after = int(time), int(np.ceil(time))
        if not self.present[nearest := int(time + 0.5)]:
            return None
        if not (self.present[before] and self.present[after]):
            return self.vertices[nearest]
        return self.vertices[before].lerp(self.vertices[after], time - before)


def from_detections(faces: Tensor, poses: Mapping[int, Tensor], frames: int, rest: Tensor | None = None) -> Person:
    """A person from the vertices [V, 3] of those frames in which a detector found them."""
    found = sorted(poses)
    positions = np.interp(np.arange(frames), found, np.arange(len(found)))
    vertices, present = torch.empty(frames, *poses[found[0]].shape), torch.zeros(frames, dtype=torch.bool)
    for frame, position in enumerate(positions.tolist()):
        before, after = found[int(position)], found[int(np.ceil(position))]
        vertices[frame] = poses[before].lerp(poses[after], position % 1)
        present[frame] = before <= frame <= after <= before + MAX_GAP + 1
    return Person(faces, vertices, present, rest=rest)


@dataclass(frozen=True, eq=False)
class Bodies:
    """With `camera`, each frame's vertices are in the axes of a camera with that lens, in which they cover the clip's
    people. Without, they stand in a world of their own, with y down."""

    people: Sequence[Person]
    camera: Camera | None
    ending: Ending = "another clip"

    def __post_init__(self) -> None:
        if not 0 < len(self.people) <= MAX_PEOPLE:
            raise ValueError(f"There must be 1 to {MAX_PEOPLE} people, and {len(self.people)} were found.")
        if {len(person.present) for person in self.people} != {len(self.camera or self)}:
            raise ValueError("Bodies and their camera must all have the same number of frames.")

    def __len__(self) -> int:
        return len(self.people[0].present)


@dataclass(frozen=True, eq=False)
class Avatar:
    """Coloured people in a scene's world, with a pose for each of its frames."""

    people: Sequence[Person]
    made_for: Fingerprint  # of that scene, with its own camera

    @classmethod
    def in_scene(cls, people: Sequence[Person], scene: Scene) -> "Avatar":
        return cls(people, Fingerprint(scene.camera[: scene.filmed], scene.content))

    def require_scene(self, scene: Scene) -> None:
        """An extended or edited version of its scene will do."""
        remedy, frames = "Connect the same scene to Fit Avatar and to the shot.", len(self.made_for.camera)
        require_match(
            "The avatar", self.made_for, Fingerprint(scene.camera, scene.content), remedy, frames=frames, edits=False
        )
