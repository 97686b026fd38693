"""Cameras in glTF and GLB."""

from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from ...libraries import format_library
from ...media.gltf_scene import POINTER, GltfScene, distinct, malformed
from ..camera import Camera
from ..poses import flip_points, flip_poses
from .lenses import NOMINAL_SIZE, vertical_degrees, vertical_intrinsics
from .record import RECORD_NAME, record_of, with_record
from .track import CameraTrack, make_track, require_few_enough

PROPERTIES = ("translation", "rotation", "scale")


def _zoom_pointer(camera: int) -> str:
    return f"/cameras/{camera}/perspective/yfov"


def camera_at(scene: GltfScene, node: int, times: np.ndarray, aspect: float = 16 / 9) -> CameraTrack:
    """`aspect` serves if the file states none."""
    camera = scene.gltf.nodes[node].camera
    if (optics := scene.gltf.cameras[camera].perspective) is None:
        raise ValueError("its camera is orthographic")
    c2w = scene.world(node, times)
    c2w[:, :3, :3] /= np.linalg.norm(c2w[:, :3, :3], axis=1, keepdims=True)  # a scaled parent does not scale the view
    size = (round(NOMINAL_SIZE[1] * (optics.aspectRatio or aspect)), NOMINAL_SIZE[1])
    degrees = np.degrees(scene.animated((None, _zoom_pointer(camera)), times, [optics.yfov])[:, 0])
    return make_track(flip_poses(c2w), vertical_intrinsics(degrees, size), size, times, "vertical")


def perspective_cameras(scene: GltfScene) -> list[int]:
    """The nodes that hold one. Orthographic cameras are listed only if there is no other kind."""
    every = [n for n, node in enumerate(scene.gltf.nodes) if node.camera is not None]
    return [n for n in every if scene.gltf.cameras[scene.gltf.nodes[n].camera].perspective] or every


def read_gltf(path: Path, name: str, animation: str) -> CameraTrack:
    with malformed():
        scene = GltfScene(path, animation)
        nodes = scene.gltf.nodes
        keys = {
            n: [(each, part) for each in scene.lineage(n) for part in PROPERTIES]
            + [(None, _zoom_pointer(nodes[n].camera))]
            for n in perspective_cameras(scene)
        }
        if not keys:
            raise ValueError(
                "it has no camera. In Blender's exporter, tick Include > Cameras; from a solver, export npz or COLMAP"
            )
        labels = dict(zip(keys, distinct([nodes[n].name or scene.gltf.cameras[nodes[n].camera].name for n in keys])))
        names = {n: {labels[n], *(nodes[each].name for each in scene.lineage(n))} for n in keys}
        moving = [n for n in keys if any(key in scene.channels for key in keys[n])]
        chosen = [n for n in keys if name in names[n]] if name else moving or list(keys)
        if len(chosen) != 1:
            raise ValueError(f"name one of its cameras: {', '.join(labels.values())}")
        require_few_enough(len(times := scene.key_times(keys[chosen[0]])))
        track, extras = camera_at(scene, chosen[0], times), scene.gltf.asset.extras
        return with_record(track, extras.get(RECORD_NAME)) if isinstance(extras, dict) else track


def glb_bytes(camera: Camera, seconds: np.ndarray, origin: tuple[float, ...] = (0, 0, 0)) -> bytes:
    """A key at each of `seconds`. A zoom is written with KHR_animation_pointer, which older importers ignore."""
    pygltflib = format_library("pygltflib")
    c2w, angles = flip_poses(camera.c2w.double().numpy()), np.radians(vertical_degrees(camera))
    turns = Rotation.from_matrix(c2w[:, :3, :3]).as_quat()
    turns[1:] *= np.cumprod(np.where((turns[1:] * turns[:-1]).sum(1) < 0, -1, 1))[:, None]  # the short way round
    arrays = [np.asarray(each, "<f4") for each in (seconds, c2w[:, :3, 3], turns, angles)]
    targets = [pygltflib.AnimationChannelTarget(node=0, path=part) for part in PROPERTIES[:2]]
    if zooms := bool(np.ptp(angles) > 1e-6):
        targets.append(
            pygltflib.AnimationChannelTarget(path="pointer", extensions={POINTER: {"pointer": _zoom_pointer(0)}})
        )
    optics = pygltflib.Perspective(
        aspectRatio=camera.size[0] / camera.size[1], yfov=float(angles[0]), znear=0.01, zfar=1e4
    )
    starts = np.cumsum([0, *(each.nbytes for each in arrays)]).tolist()
    gltf = pygltflib.GLTF2(
        asset=pygltflib.Asset(generator="World in World", extras={RECORD_NAME: record_of(camera).tolist()}),
        scene=0,
        scenes=[pygltflib.Scene(nodes=[0])],
        nodes=[pygltflib.Node(name="Camera", camera=0, translation=c2w[0, :3, 3].tolist(), rotation=turns[0].tolist())],
        cameras=[pygltflib.Camera(type="perspective", perspective=optics)],
        animations=[
            pygltflib.Animation(
                channels=[pygltflib.AnimationChannel(sampler=n, target=target) for n, target in enumerate(targets)],
                samplers=[pygltflib.AnimationSampler(input=0, output=n + 1) for n in range(len(targets))],
            )
        ],
        accessors=[
            pygltflib.Accessor(bufferView=n, componentType=pygltflib.FLOAT, count=len(camera), type=kind)
            for n, kind in enumerate(("SCALAR", "VEC3", "VEC4", "SCALAR"))
        ],
        bufferViews=[
            pygltflib.BufferView(buffer=0, byteOffset=at, byteLength=a.nbytes) for at, a in zip(starts, arrays)
        ],
        buffers=[pygltflib.Buffer(byteLength=starts[-1])],
        extensionsUsed=[POINTER] if zooms else [],
    )
    if any(origin):  # keys are fp32, but a parent's place is written out in full
        gltf.nodes.append(
            pygltflib.Node(name="Origin", children=[0], translation=flip_points(np.array(origin)).tolist())
        )
        gltf.scenes[0].nodes = [1]
    gltf.accessors[0].min, gltf.accessors[0].max = [float(arrays[0][0])], [float(arrays[0][-1])]
    gltf.set_binary_blob(b"".join(each.tobytes() for each in arrays))
    return b"".join(gltf.save_to_bytes())
