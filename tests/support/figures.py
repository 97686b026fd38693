"""The robot as a coloured mesh figure, and files in the formats that bodies come in."""

import functools
import json

import numpy as np
import torch
import torch.nn.functional as F
from scipy.spatial.transform import Rotation

from benchmarks.figures import film
from tools.sample import courtyard
from tools.sample.rig import robot_rig
from wiw_core.body.people import Person
from wiw_core.body.skin import Skin, interpolate, texel_levels, texels

SIZE = (320, 180)


def colours_of(points):
    """Bands that go round the body, and a patch on one side."""
    height, side = points[:, 1:2], points[:, 2:] - points[:, 2].mean()
    return (0.5 + 0.4 * (height * torch.tensor([4.0, 6, 9])).sin() + 0.1 * (side > 0.1)).clamp(0, 1)


@functools.cache
def figure(frames=12, dancing=False, shift=(0.0, 0.0, 0.0)):
    rig = robot_rig(range(frames), dancing, detail=0.5)
    vertices, faces = rig.vertices() + torch.tensor(shift), torch.from_numpy(rig.faces)
    levels = (texel_levels(vertices[0], faces) // 4).clamp(min=1)
    face, weights = texels(levels)
    skin = Skin(levels, F.pad(colours_of(interpolate(vertices[0], faces[face], weights)), (0, 1), value=1))
    return Person(faces, vertices, torch.ones(frames, dtype=torch.bool), skin)


@functools.cache
def filmed(frames=12):
    return film(figure(frames), courtyard.source_camera(frames, SIZE))


def ply_bytes(gaussians, order="<", extra=b""):
    """Each one's axes must be a rotation of a diagonal."""
    scales = gaussians.axes.norm(dim=1)
    turns = Rotation.from_matrix((gaussians.axes / scales[:, None]).numpy()).as_quat()[..., [3, 0, 1, 2]]
    columns = {
        "x y z": gaussians.centres,
        "nx ny nz": gaussians.centres * 0,
        "f_dc_0 f_dc_1 f_dc_2": (gaussians.colours[:, :3] - 0.5) / 0.28209479177387814,
        "opacity": gaussians.colours[:, 3:].logit(),
        "scale_0 scale_1 scale_2": scales.log(),
        "rot_0 rot_1 rot_2 rot_3": 3 * turns,
    }
    header = ["ply", f"format binary_{'little' if order == '<' else 'big'}_endian 1.0", "comment made for a test"]
    header += [f"element vertex {len(scales)}", *(f"property float {name}" for name in " ".join(columns).split())]
    table = np.hstack([np.asarray(each) for each in columns.values()]).astype(f"{order}f4")
    return "\n".join([*header, "end_header\n"]).encode() + table.tobytes() + extra


def write_smplx_model(path):
    """The robot with SMPL-X's arrays. Its root is at the origin; joint 1, a metre up, bears all that is above it."""
    person = figure(1)
    vertices = (person.vertices[0] - person.vertices[0].mean(0)).numpy() * [1, -1, -1]
    count, top, bottom = len(vertices), vertices[:, 1].argmax(), vertices[:, 1].argmin()
    regressor, weights = np.full((55, count), 1 / count), np.zeros((count, 55))
    regressor[1] = 0.5 * (np.eye(count)[top] + np.eye(count)[bottom])
    weights[np.arange(count), (vertices[:, 1] > 0.3).astype(int)] = 1
    shapes = np.zeros((count, 3, 20))
    shapes[..., 0] = 0.1 * vertices
    tree = np.array([[2**32 - 1] + [0] * 54, range(55)], np.uint32)
    arrays = {
        "v_template": vertices,
        "shapedirs": shapes,
        "posedirs": np.zeros((count, 3, 486)),
        "J_regressor": regressor,
    }
    pickled = np.array({"as in the real file": 1}, object)
    np.savez_compressed(path, **arrays, weights=weights, kintree_table=tree, f=person.faces.numpy(), joint2num=pickled)
    return torch.from_numpy(vertices).float(), torch.from_numpy(regressor[1] @ vertices).float()


def write_smplx_frame(path, size=SIZE, **changes):
    padded = [round(1.2 * side) for side in size]
    frame = {"betas": [0.0] * 10, "root_pose": [np.pi, 0, 0], "body_pose": [[0.0] * 3] * 21, "trans": [0.1, 0.3, 4]}
    frame |= {f"{name}_pose": [0.0] * 3 for name in ("jaw", "leye", "reye")}
    frame |= {f"{name}_pose": [[0.0] * 3] * 15 for name in ("lhand", "rhand")}
    frame |= {"focal": [300, 300], "princpt": [side / 2 for side in padded], "img_size_wh": padded, "pad_ratio": 0.2}
    path.parent.mkdir(exist_ok=True, parents=True)
    path.write_text(json.dumps(frame | changes))
