"""SMPL-X parameters as LHM and LHM++ write them: one JSON file a frame, numbered from 1."""

import json
import re
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...camera.camera import Camera
from ...checks import DAMAGED_ARRAY
from ...files import require_file_size, require_unpacked_size
from ...limits import require_within_limits
from ...progress import Progress
from ..people import Bodies, from_detections, require_small_enough

JOINTS = {
    "root_pose": 1,
    "body_pose": 21,
    "jaw_pose": 1,
    "leye_pose": 1,
    "reye_pose": 1,
    "lhand_pose": 15,
    "rhand_pose": 15,
}
SIZES = {name: 3 * count for name, count in JOINTS.items()} | {"trans": 3, "focal": 2, "princpt": 2, "img_size_wh": 2}
ARRAYS = ("v_template", "shapedirs", "posedirs", "J_regressor", "weights", "kintree_table", "f")
MAX_ARRAY_BYTES, MAX_FRAME_BYTES = 2**29, 2**20
BATCH = 32  # frames skinned at once


class Frame(NamedTuple):
    betas: Tensor
    pose: Tensor  # [165]
    position: Tensor
    intrinsics: Tensor  # of the picture without LHM's padding
    size: tuple[int, int]


def _read_frame(path: Path) -> Frame:
    try:
        require_file_size(path, MAX_FRAME_BYTES)
        content = json.loads(path.read_bytes())
        if missing := [name for name in ("betas", *SIZES) if name not in content]:
            raise ValueError(f"it has no {missing[0]}")
        values = {name: torch.from_numpy(np.array(content[name], np.float32)).flatten() for name in ("betas", *SIZES)}
        for name, each in values.items():
            if len(each) != SIZES.get(name, len(each)) or not each.isfinite().all():
                raise ValueError(f"its {name} is not {SIZES.get(name, 'a list of')} finite numbers")
        inner = values["img_size_wh"] / (1 + float(content.get("pad_ratio", 0)))
        width, height = inner.round().int().tolist()
    except (ValueError, TypeError, RuntimeError, OSError, ArithmeticError) as error:
        raise ValueError(f"{path.name} is not a frame of SMPL-X parameters: {error}") from error
    intrinsics = torch.cat((values["focal"], values["princpt"] - (values["img_size_wh"] - inner) / 2))
    return Frame(
        values["betas"], torch.cat([values[name] for name in JOINTS]), values["trans"], intrinsics, (width, height)
    )


def _numbered(path: Path) -> dict[int, Path]:
    if path.is_file():
        return {0: path}
    folder = path / "smplx_params" if (path / "smplx_params").is_dir() else path
    files = [file for file in folder.iterdir() if re.fullmatch(r"[0-9]{1,9}\.json", file.name, re.IGNORECASE)]
    if not files:
        raise ValueError("it has no numbered files such as 00001.json")
    first = min(1, *(int(file.stem) for file in files))
    return {int(file.stem) - first: file for file in files}


def _read_model(path: Path) -> dict[str, Tensor]:
    """The smplx package would unpickle the file, so only its skinning is used."""
    try:
        with zipfile.ZipFile(path) as archive:
            require_unpacked_size(archive, MAX_ARRAY_BYTES)
        with np.load(path, allow_pickle=False) as arrays:
            model = {name: torch.from_numpy(arrays[name].astype(np.float64)).float() for name in ARRAYS}
        count, joints = len(model["v_template"]), sum(JOINTS.values())
        shapes = (
            (count, 3),
            (count, 3, model["shapedirs"].shape[-1]),
            (count, 3, 9 * joints - 9),
            (joints, count),
            (count, joints),
            (2, joints),
        )
        if wrong := [name for name, shape in zip(ARRAYS, shapes) if model[name].shape != shape]:
            raise ValueError(f"its {wrong[0]} has another shape, as in SMPL or SMPL-H")
        if not ((model["kintree_table"][0] < torch.arange(joints)) & (model["kintree_table"][0] >= 0))[1:].all():
            raise ValueError("its joints are not a tree")
    except DAMAGED_ARRAY as error:
        raise ValueError(f"{path.name} is not an SMPL-X model such as SMPLX_NEUTRAL.npz: {error}") from error
    return model


def _skinned(model: dict[str, Tensor], betas: Tensor, poses: Tensor) -> Tensor:
    """Hands are flat at a pose of zero, as in LHM."""
    try:
        from smplx.lbs import lbs
    except ImportError as error:
        raise ValueError("it needs the smplx package. Run python -m pip install smplx with ComfyUI's Python") from error
    shapes, parents = model["shapedirs"][..., : len(betas)], model["kintree_table"][0].long()
    parents[0] = -1
    betas, bends = betas[: shapes.shape[-1]].expand(len(poses), -1), model["posedirs"].flatten(0, 1).T
    return lbs(betas, poses, model["v_template"], shapes, bends, model["J_regressor"], parents, model["weights"])[0]


def read_smplx(path: Path, model_file: Path | None, progress: Progress) -> Bodies:
    """The person keeps one shape, the frames' median. LHM leaves out or zeroes a frame in which it lost them."""
    files = _numbered(path)
    require_within_limits(path.name, count := max(files) + 1, (1, 1))
    frames = {number: frame for number in sorted(files) if (frame := _read_frame(files[number])).position.any()}
    if len({(frame.size, len(frame.betas)) for frame in frames.values()}) != 1:
        raise ValueError("its frames are from different clips, or none has a person")
    if model_file is None:
        raise ValueError("SMPL-X parameters need their model. Put SMPLX_NEUTRAL.npz in models/smplx, and choose it")
    model = _read_model(model_file)
    require_small_enough(len(model["f"]), len(model["v_template"]), count)
    all_betas, poses, positions, intrinsics = (torch.stack(part) for part in list(zip(*frames.values()))[:4])
    betas, parts = all_betas.median(0).values, []
    for batch, offsets in zip(poses.split(BATCH), positions.split(BATCH)):
        progress.check()
        parts += list(_skinned(model, betas, batch) + offsets[:, None])
    rest = _skinned(model, betas, torch.zeros_like(poses[:1]))[0]
    nearest = torch.from_numpy(np.interp(range(count), list(frames), range(len(frames)))).round().long()
    camera = Camera(torch.eye(4).expand(count, 4, 4), intrinsics[nearest], next(iter(frames.values())).size)
    return Bodies([from_detections(model["f"].long(), dict(zip(frames, parts)), count, rest)], camera, "person gone")
