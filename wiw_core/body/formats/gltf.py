"""Animated figures in glTF and GLB: skinned, morphed, or made of moving parts."""

import dataclasses
import itertools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor

from ...camera.camera import Camera
from ...camera.formats.gltf import camera_at, perspective_cameras
from ...camera.poses import flip_points, transform
from ...limits import MAX_FRAMES
from ...media.gltf_scene import GltfScene, malformed
from ...progress import Progress
from ...scene.bars import lens_with_bars
from ...scene.scene import Scene
from ..people import Bodies, Person, require_small_enough
from ..skin import Skin, texel_levels, texels
from .gltf_colours import base_colours, has_colours

TRIANGLES = 4  # glTF's code


class Part(NamedTuple):
    node: int
    primitive: Any


def _figures(file: GltfScene) -> list[list[Part]]:
    """The parts of each skeleton, with what hangs from its joints. A file with no skeleton is one figure."""
    nodes, skins = file.gltf.nodes, file.gltf.skins
    joints = {joint for skin in skins for joint in skin.joints}
    figures: dict[int | None, list[Part]] = {}
    for index, node in enumerate(nodes):
        if node.mesh is not None:
            line = file.lineage(index if node.skin is None else skins[node.skin].joints[0])
            root = next((each for each in reversed(line) if each in joints), None)
            primitives = file.gltf.meshes[node.mesh].primitives
            if (root is not None or not joints) and (
                drawn := [each for each in primitives if each.mode in (None, TRIANGLES)]
            ):
                figures.setdefault(root, []).extend(Part(index, each) for each in drawn)
    if not figures:
        raise ValueError("it has no triangle mesh")
    return list(figures.values())


def _skinning(file: GltfScene, part: Part, count: int, seconds: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
    """Each vertex's weights [V, joints], and each joint's matrix [T, joints, 4, 4]."""
    node, attributes = file.gltf.nodes[part.node], part.primitive.attributes
    sets = list(itertools.takewhile(lambda n: getattr(attributes, f"JOINTS_{n}", None) is not None, itertools.count()))
    if node.skin is None or not sets:
        return sparse.csr_array(np.ones((count, 1))), file.world(part.node, seconds)[:, None]
    skin = file.gltf.skins[node.skin]
    joints, weights = (
        np.hstack([file.array(getattr(attributes, f"{name}_{n}")) for n in sets]) for name in ("JOINTS", "WEIGHTS")
    )
    matrices = np.stack([file.world(joint, seconds) for joint in skin.joints], axis=1)
    if skin.inverseBindMatrices is not None:
        matrices = matrices @ file.array(skin.inverseBindMatrices)[: len(skin.joints)].reshape(-1, 4, 4).transpose(
            0, 2, 1
        )
    weights = weights / weights.sum(1, keepdims=True).clip(min=1e-9)
    rows = np.arange(count).repeat(joints.shape[1])
    return sparse.csr_array((weights.ravel(), (rows, joints.ravel())), (count, len(skin.joints))), matrices


def _posed(file: GltfScene, part: Part, seconds: np.ndarray, progress: Progress) -> Tensor:
    """[T, V, 3] in the file's world, with OpenCV axes."""
    node, targets = file.gltf.nodes[part.node], part.primitive.targets or []
    rest = file.array(part.primitive.attributes.POSITION)
    weights, matrices = _skinning(file, part, len(rest), seconds)
    usual = getattr(node, "weights", None) or file.gltf.meshes[node.mesh].weights or [0] * len(targets)
    amounts = file.animated((part.node, "weights"), seconds, usual) if targets else np.zeros((len(seconds), 0))
    shapes = {
        n: file.array(each["POSITION"]) for n, each in enumerate(targets) if amounts[:, n].any() and "POSITION" in each
    }
    vertices = torch.empty(len(seconds), len(rest), 3)
    for frame, joints in enumerate(matrices):
        progress.check()
        points = sum((amounts[frame, n] * shape for n, shape in shapes.items() if amounts[frame, n]), rest)
        blended = (weights @ joints[:, :3].reshape(-1, 12)).reshape(-1, 3, 4)
        vertices[frame] = torch.from_numpy(
            flip_points(np.einsum("vij,vj->vi", blended[..., :3], points) + blended[..., 3])
        )
    return vertices


def _faces(file: GltfScene, primitive: Any, count: int) -> Tensor:
    faces = torch.arange(count) if primitive.indices is None else torch.from_numpy(file.array(primitive.indices)).long()
    if faces.numel() % 3 or not faces.numel() or faces.min() < 0 or faces.max() >= count:
        raise ValueError("its triangles name vertices that it lacks")
    return faces.reshape(-1, 3)


def _person(
    file: GltfScene, parts: list[Part], seconds: np.ndarray, camera: Camera | None, progress: Progress
) -> Person:
    posed = [_posed(file, part, seconds, progress) for part in parts]
    own = [_faces(file, part.primitive, each.shape[1]) for part, each in zip(parts, posed)]
    starts = itertools.accumulate((each.shape[1] for each in posed), initial=0)
    vertices, faces = torch.cat(posed, dim=1), torch.cat([each + start for each, start in zip(own, starts)])
    skin = None
    if has_colours(file, [part.primitive for part in parts]):
        levels, colours = texel_levels(vertices[0], faces), []
        for part, corners, some in zip(parts, own, levels.split([len(each) for each in own])):
            face, weights = texels(some)
            colours.append(base_colours(file, part.primitive, corners[face], weights))
        skin = Skin(levels, F.pad(torch.cat(colours), (0, 1), value=1))
    vertices = transform(camera.c2w.double().inverse(), vertices) if camera else vertices
    return Person(faces, vertices, torch.ones(len(seconds), dtype=torch.bool), skin)


def read_gltf_body(path: Path, scene: Scene, use_camera: bool, animation: str, progress: Progress) -> Bodies:
    """The first key is frame 0. With no camera to tell where each figure is in the picture, all are placed as one."""
    with malformed():
        file = GltfScene(path, animation)
        keys, figures = file.key_times(list(file.channels)), _figures(file)
        starts = np.array([scene.playback.start(frame) for frame in range(MAX_FRAMES)])
        seconds = keys[0] + starts[starts < keys[-1] - keys[0] + 0.5 / scene.playback.frame_rate]
        parts = [part for figure in figures for part in figure]
        points = [file.gltf.accessors[part.primitive.attributes.POSITION].count for part in parts]
        corners = [
            n if (i := part.primitive.indices) is None else file.gltf.accessors[i].count
            for part, n in zip(parts, points)
        ]
        require_small_enough(sum(corners) // 3, sum(points), len(seconds))
        cameras = perspective_cameras(file) if use_camera else []
        if len(cameras) > 1:
            raise ValueError("it has several cameras. Export only the clip's, or turn use_camera off")
        width, height = lens_with_bars(scene.camera, scene).size
        camera = camera_at(file, cameras[0], seconds, width / height).camera if cameras else None
        people = [_person(file, each, seconds, camera, progress) for each in (figures if camera else [parts])]
    return Bodies(people, camera and dataclasses.replace(camera, precise=False), "pose held")
