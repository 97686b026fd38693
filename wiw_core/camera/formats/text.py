"""Cameras as lines of numbers: .chan, TUM and RealEstate10K."""

import array
import dataclasses
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from ..camera import Camera
from ..poses import flip_poses
from . import after_effects, colmap
from .lenses import NOMINAL_SIZE, vertical_degrees, vertical_intrinsics
from .lines import WORD, Line, data_lines, in_named_order, numbers, rotations, sorted_rows
from .record import RECORD_COLUMNS, RECORD_NAME, record_of, with_record
from .track import CameraTrack, from_world_to_camera, make_track, matrices

ROTATION_ORDERS = ("XYZ", "ZXY", "XZY", "YXZ", "YZX", "ZYX")  # the first axis turns first; Nuke's default is ZXY
BLENDER_ORDER = ROTATION_ORDERS[0]
REALESTATE_SIZE = (1280, 720)
# The decimals in each column of our own .chan. They are its signature, since importers take no line of comment.
CHAN_DECIMALS = (0, 7, 7, 7, 8, 8, 8, 9)
POSITION_COLUMNS = ("t|time.*|frame.*", *(f"[tp]?_?{axis}" for axis in "xyz"))
TUM_COLUMNS = (*POSITION_COLUMNS, *(f"q_?{axis}" for axis in "xyzw"))
CHAN_COLUMNS = (*POSITION_COLUMNS, *(f"r_?{axis}" for axis in "xyz"), "v?fov")
SAME_PIXEL = 1e-3
MAX_REPEATED_TIMES = 0.05  # recorders repeat a time now and then; if more repeat, the times have been rounded


def read_chan(path: Path, order: str) -> CameraTrack:
    """A file that records its own rotation order is read in that one."""
    first, lines = data_lines(path)
    record, remark = array.array("d"), WORD.findall(first.comment)

    def recording() -> Iterator[Line]:
        for line in in_named_order(path, first, lines, CHAN_COLUMNS[: len(first.words)]):
            if (words := WORD.findall(line.comment))[:1] == [RECORD_NAME]:
                values = Line(line.number, words[2 : 2 + RECORD_COLUMNS])
                record.extend(numbers(values, (RECORD_COLUMNS,), f"{RECORD_COLUMNS} after {RECORD_NAME}"))
            yield line

    order = (remark[1] if len(remark) > 1 and remark[0] == RECORD_NAME else order).upper()
    if order not in ROTATION_ORDERS:
        raise ValueError(f"the rotation order {order} is not one of {', '.join(ROTATION_ORDERS)}")
    meaning = "frame tx ty tz rx ry rz, and optionally the vertical field of view"
    table, places, _ = sorted_rows(recording(), (7, 8), meaning)
    angles = table[:, [4 + "XYZ".index(axis) for axis in order]]
    c2w = flip_poses(matrices(Rotation.from_euler(order.lower(), angles, degrees=True).as_matrix(), table[:, 1:4]))
    intrinsics = vertical_intrinsics(table[:, 7], NOMINAL_SIZE) if table.shape[1] == 8 else None
    is_ours = tuple(len(word.partition(".")[2]) for word in first.words) == CHAN_DECIMALS
    track = make_track(c2w, intrinsics, NOMINAL_SIZE, table[:, 0], "vertical", numbered="frames", is_ours=is_ours)
    if len(record) != len(table) * RECORD_COLUMNS:
        return track
    return with_record(track, np.reshape(record, (-1, RECORD_COLUMNS))[places.argsort().argsort()])


def chan_text(
    camera: Camera, order: str = BLENDER_ORDER, first_frame: int = 1, origin: tuple[float, ...] = (0, 0, 0)
) -> str:
    """What the columns cannot hold follows each row as a comment: a retime, an off-centre lens, or another order."""
    c2w = flip_poses(matrices(camera.c2w[:, :3, :3].numpy(), camera.c2w[:, :3, 3].double().numpy() + origin))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Gimbal lock")  # the angles are then not unique, but they are right
        angles = Rotation.from_matrix(c2w[:, :3, :3]).as_euler(order.lower(), degrees=True)
    # Unwrapped, so that motion blur between two frames does not spin the long way round.
    angles = np.unwrap(angles, period=360, axis=0)[:, [order.index(axis) for axis in "XYZ"]]
    frames, degrees = np.arange(len(camera)), vertical_degrees(camera)
    table = np.column_stack((first_frame + frames, c2w[:, :3, 3], angles, degrees))
    rows = ["\t".join(f"{value:.{count}f}" for value, count in zip(row, CHAN_DECIMALS)) for row in table]
    is_centred = np.allclose(vertical_intrinsics(degrees, camera.size), camera.intrinsics.numpy(), atol=SAME_PIXEL)
    if order != BLENDER_ORDER or not is_centred or not np.array_equal(camera.time.numpy(), frames):
        records = (" ".join(f"{value:.9g}" for value in each) for each in record_of(camera))
        rows = [f"{row}\t# {RECORD_NAME} {order} {record}" for row, record in zip(rows, records)]
    return "\n".join(rows) + "\n"


def read_table(path: Path, name: str) -> CameraTrack:
    if after_effects.is_keyframe_data(path):
        return after_effects.read_keyframes(path)
    first, lines = data_lines(path)
    rows = in_named_order(path, first, lines, TUM_COLUMNS)
    if rows is lines and colmap.is_image_line(first.words) and len(first.words) != 19:
        return colmap.read_text_model(path, lines, name)
    table, places, repeats = sorted_rows(rows, (8, 19), "8 (TUM) or 19 (RealEstate10K)", MAX_REPEATED_TIMES)
    if table.shape[1] == 8:
        c2w = matrices(rotations(table[:, 4:], places), table[:, 1:4])
        track = make_track(c2w, stamps=table[:, 0], numbered="images" if _counts_frames(table[:, 0]) else None)
    else:
        c2w, lenses = from_world_to_camera(table[:, 7:].reshape(-1, 3, 4)), table[:, 1:5] * np.tile(REALESTATE_SIZE, 2)
        track = make_track(c2w, lenses, REALESTATE_SIZE, table[:, 0])
    if len(repeats):
        others = f", and {len(repeats) - 1} more like it" if len(repeats) > 1 else ""
        return dataclasses.replace(track, notes=(f"Left out line {repeats[0]}, which repeats a time{others}.",))
    return track


def _counts_frames(stamps: np.ndarray) -> bool:
    """SLAM programs that are given a video write the frame's index as its time. Milliseconds never step by one."""
    return bool((np.diff(stamps) == 1).any())
