"""The robot as a skinned mesh, and as a glTF file."""

import json
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from wiw_core import Camera
from wiw_core.camera.poses import FLIP_YZ, aimed, flip_poses

from . import courtyard
from .tracer import Capsule


class Rig(NamedTuple):
    """Each vertex follows one joint: the end of a capsule."""

    points: np.ndarray  # [V, 3] in its joint's axes
    joints: np.ndarray  # [V]
    faces: np.ndarray  # [F, 3]
    poses: np.ndarray  # [T, joints, 4, 4] in the courtyard

    def vertices(self) -> Tensor:
        """[T, V, 3]"""
        poses = self.poses[:, self.joints]
        return torch.from_numpy(np.einsum("tvij,vj->tvi", poses[..., :3, :3], self.points) + poses[..., :3, 3]).float()


def _ends(capsule: Capsule) -> list[np.ndarray]:
    axis = np.subtract(capsule.end, capsule.anchor)
    poses = [np.eye(4), np.eye(4)]
    for pose, end in zip(poses, (capsule.anchor, capsule.end)):
        pose[:3, 3] = end
        if axis.any():
            across, depthwards, along = aimed(axis, np.array([0, 0, 1])).T
            pose[:3, :3] = np.column_stack((-across, along, depthwards))
    return poses


def robot_rig(frames: Iterable[float], dancing: bool = False, detail: float = 1.0) -> Rig:
    figures = [courtyard.robot(frame / courtyard.FRAME_RATE, dancing) for frame in frames]
    capsules = [[part for part in figure if isinstance(part, Capsule)] for figure in figures]
    points, joints, faces = list[np.ndarray](), list[np.ndarray](), []
    for number, capsule in enumerate(capsules[0]):
        rings = max(2, round(detail * 13 * math.sqrt(capsule.radius)))
        around, quarter = 4 * rings, np.linspace(0, math.pi / 2, rings + 1)
        tilt, turn = np.meshgrid(
            [*quarter - math.pi / 2, *quarter], np.arange(around) * 2 * math.pi / around, indexing="ij"
        )
        grid = sum(map(len, points)) + np.arange(tilt.size).reshape(tilt.shape)
        a, b, c, d = grid[:-1], np.roll(grid[:-1], -1, 1), grid[1:], np.roll(grid[1:], -1, 1)
        faces += [np.stack(corners, -1).reshape(-1, 3) for corners in ((a[1:], c[1:], b[1:]), (b[:-1], c[:-1], d[:-1]))]
        unit = np.stack((np.cos(tilt) * np.cos(turn), np.sin(tilt), np.cos(tilt) * np.sin(turn)), -1).round(12)
        points.append(capsule.radius * unit.reshape(-1, 3))
        joints.append(2 * number + (np.arange(tilt.size) >= tilt.size // 2))
    poses = np.array([[pose for part in figure for pose in _ends(part)] for figure in capsules])
    return Rig(np.concatenate(points), np.concatenate(joints), np.concatenate(faces), poses)


def figure_glb(
    rig: Rig, frame_rate: float, camera: Camera | None = None, texture: tuple[np.ndarray, bytes] | None = None
) -> bytes:
    """`texture` is each vertex's place [V, 2] in a PNG, and the PNG."""
    blobs: list[bytes] = []
    accessors: list[dict[str, Any]] = []

    def store(values: np.ndarray, kind: str, dtype: str = "<f4") -> int:
        values = values.astype(dtype).reshape(len(values), -1)
        blobs.append(values.tobytes() + bytes(-values.nbytes % 4))
        component = {"<f4": 5126, "<u4": 5125, "<u2": 5123}[dtype]
        accessors.append({"bufferView": len(blobs) - 1, "componentType": component, "count": len(values), "type": kind})
        accessors[-1] |= {"min": values.min(0).tolist(), "max": values.max(0).tolist()}
        return len(accessors) - 1

    paths = [*(FLIP_YZ @ rig.poses).swapaxes(0, 1), *([flip_poses(camera.c2w.double().numpy())] if camera else [])]
    bound, times = FLIP_YZ @ rig.poses[0], store(np.arange(len(rig.poses)) / frame_rate, "SCALAR")
    nodes: list[dict[str, Any]] = []
    samplers: list[dict[str, int]] = []
    channels = []
    for node, path in enumerate(paths):
        parts = {"translation": path[:, :3, 3], "rotation": Rotation.from_matrix(path[:, :3, :3]).as_quat()}
        nodes.append({name: values[0].tolist() for name, values in parts.items()})
        for name, values in parts.items():
            channels.append({"sampler": len(samplers), "target": {"node": node, "path": name}})
            samplers.append({"input": times, "output": store(values, f"VEC{values.shape[1]}")})
    attributes = {
        "POSITION": store(rig._replace(poses=bound[None]).vertices()[0].numpy(), "VEC3"),
        "JOINTS_0": store(rig.joints[:, None] * [1, 0, 0, 0], "VEC4", "<u2"),
        "WEIGHTS_0": store(np.tile([1, 0, 0, 0], (len(rig.joints), 1)), "VEC4"),
    }
    primitive = {"attributes": attributes, "indices": store(rig.faces.ravel(), "SCALAR", "<u4")}
    inverse = store(np.linalg.inv(np.concatenate((bound, np.eye(4)[None]))).swapaxes(1, 2), "MAT4")
    document: dict[str, Any] = {"asset": {"version": "2.0"}, "scene": 0}
    if camera:
        nodes[-1]["camera"] = 0
        angle = 2 * math.atan(camera.size[1] / 2 / float(camera.intrinsics[0, 1]))
        optics = {"yfov": angle, "aspectRatio": camera.size[0] / camera.size[1], "znear": 0.01}
        document["cameras"] = [{"type": "perspective", "perspective": optics}]
    if texture:
        attributes["TEXCOORD_0"], primitive["material"] = store(texture[0], "VEC2"), 0
        blobs.append(texture[1] + bytes(-len(texture[1]) % 4))
        document["images"], document["textures"] = (
            [{"bufferView": len(blobs) - 1, "mimeType": "image/png"}],
            [{"source": 0}],
        )
        document["materials"] = [{"pbrMetallicRoughness": {"baseColorTexture": {"index": 0}}}]
    nodes += [{"name": "Root", "children": list(range(len(bound)))}, {"name": "Robot", "mesh": 0, "skin": 0}]
    starts = np.cumsum([0, *map(len, blobs)]).tolist()
    document |= {
        "scenes": [{"nodes": list(range(len(bound), len(nodes)))}],
        "nodes": nodes,
        "meshes": [{"primitives": [primitive]}],
        "skins": [{"joints": [*range(len(bound)), len(nodes) - 2], "inverseBindMatrices": inverse}],
        "animations": [{"channels": channels, "samplers": samplers}],
        "accessors": accessors,
        "bufferViews": [{"buffer": 0, "byteOffset": at, "byteLength": len(blob)} for at, blob in zip(starts, blobs)],
        "buffers": [{"byteLength": starts[-1]}],
    }
    text = json.dumps(document, separators=(",", ":")).encode()
    chunks = ((b"JSON", text + b" " * (-len(text) % 4)), (b"BIN\0", b"".join(blobs)))
    body = b"".join(len(content).to_bytes(4, "little") + kind + content for kind, content in chunks)
    return b"glTF" + (2).to_bytes(4, "little") + (12 + len(body)).to_bytes(4, "little") + body
