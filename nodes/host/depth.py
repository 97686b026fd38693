"""The host's Depth Anything 3 and MoGe, whose geometry dictionaries disagree on units."""

import sys
from typing import Any

import torch
import torch.nn.functional as F
from comfy.ldm.depth_anything_3.preprocess import compute_target_size
from torch import Tensor

from ...wiw_core.depth.maps import from_network
from ...wiw_core.depth.stitch import Geometry
from ...wiw_core.images import as_float, resize
from ...wiw_core.media.footage import Footage
from ...wiw_core.progress import SILENT, Progress
from .depth_slices import sliced

SKY_PROBABILITY = 0.5
WINDOW_STEPS = 100  # of the progress bar, for each call of estimate_geometry


def _intrinsics(matrices: Tensor) -> Tensor:
    return matrices.float()[:, [0, 1, 0, 1], [0, 1, 2, 2]]


def _read_cameras(geometry: dict[str, Any]) -> tuple[Tensor | None, Tensor | None]:
    """The poses, and the intrinsics as fractions of the frame. Either is None if the network gave none."""
    matrices = geometry.get("intrinsics")
    if matrices is None or "extrinsics" not in geometry:  # MoGe's intrinsics are already fractions of the frame
        return None, None if matrices is None else _intrinsics(matrices).cpu()
    # DA3's intrinsics are in pixels of its own working size, which is twice their principal point.
    intrinsics = _intrinsics(matrices[0]).cpu()
    if not intrinsics[:, 2:].any():  # identity matrices, which the host gives when the network gave no camera
        return None, None
    w2c = F.pad(geometry["extrinsics"][0, :, :3].double().cpu(), (0, 0, 0, 1))
    w2c[:, 3, 3] = 1
    if not (intrinsics.isfinite().all() and (intrinsics > 0).all() and w2c.isfinite().all()):
        raise ValueError(
            "Depth Anything 3 found no usable camera. Try its fp32 weight type, or another range of frames."
        )
    return w2c.inverse(), intrinsics / (2 * intrinsics[:, 2:]).repeat(1, 2)


def read_geometry(geometry: dict[str, Any]) -> Geometry:
    """From DA3_GEOMETRY or MOGE_GEOMETRY."""
    if "depth" not in geometry:
        raise ValueError("This geometry has no depth. A panorama cannot be used.")
    depth = from_network(geometry["depth"], geometry.get("sky"), SKY_PROBABILITY)
    return Geometry(depth, *_read_cameras(geometry), owns_depth=depth is not geometry["depth"], origin="estimated")


def estimate_geometry(
    model: Any, footage: Footage, frames: range, resolution: int, progress: Progress = SILENT
) -> Geometry:
    """Run the host's own node on those frames, at the network's size so that nothing is enlarged and stored."""
    height, width = compute_target_size(*footage.size[::-1], resolution)
    with_poses = model.model.diffusion_model.cam_dec is not None
    shown = torch.tensor(frames).repeat(2 if with_poses and len(frames) == 1 else 1)  # one view alone gets no lens
    images = [as_float(resize(footage.frames[part], (width, height))) for part in shown.split(4)]
    mode = {"mode": "multiview" if with_poses else "mono", "ref_view_strategy": "middle", "pose_method": "cam_dec"}
    node = sys.modules["nodes"].NODE_CLASS_MAPPINGS["DA3Inference"]  # the host's nodes.py, not our package
    with sliced(model.model.diffusion_model, progress, WINDOW_STEPS / (1 if with_poses else len(shown))):
        found = read_geometry(node.execute(model, torch.cat(images), resolution, "upper_bound_resize", mode)[0])
    c2w, intrinsics = (part if part is None else part[: len(frames)] for part in (found.c2w, found.intrinsics))
    return Geometry(found.depth[: len(frames)], c2w, intrinsics, origin="estimated")
