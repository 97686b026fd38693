"""Depth files as compositors, sensors and networks really save them."""

from pathlib import Path

import cv2
import numpy as np
import OpenEXR
import pytest
import torch

from support.scenes import court
from wiw_core.depth.files import read_depth
from wiw_core.depth.maps import DepthMaps, to_depth
from wiw_core.media.footage import Footage
from wiw_core.media.playback import Playback
from wiw_core.scene.load import Source, scene_from_depth, solved_scene

CASES = Path(__file__).parents[1] / "cases" / "depth"
FLOOR = np.linspace(9, 2, 36, dtype=np.float32)[:, None].repeat(64, 1)
ZERO = np.zeros_like(FLOOR)


def depth_of(path, **options):
    return to_depth(read_depth(path), **options).numpy()


def still():
    return Source(Footage(court((0,))[0].frames, Playback()), 64)


def test_the_display_window_is_the_picture():
    np.testing.assert_allclose(depth_of(CASES / "overscan.exr")[0], FLOOR, rtol=1e-6)
    expected = ZERO.copy()
    expected[18:, 32:] = FLOOR[18:, 32:]
    np.testing.assert_allclose(depth_of(CASES / "box.exr")[0], expected, rtol=1e-6)
    assert np.array_equal(depth_of(CASES / "box.exr", kind="disparity")[0] == 0, expected == 0)


@pytest.mark.parametrize("seed", range(12))
def test_any_two_windows(tmp_path, seed):
    rng = np.random.default_rng(seed)
    world = rng.uniform(1, 9, (60, 60)).astype(np.float32)
    (data, display), stored = np.sort(rng.integers(0, 60, (2, 2, 2), np.int32), axis=1), np.full_like(world, np.nan)
    inside, shown = (np.s_[low[1] : high[1] + 1, low[0] : high[0] + 1] for low, high in (data, display))
    stored[inside] = world[inside]
    header = {"dataWindow": tuple(data - 20), "displayWindow": tuple(display - 20)}
    OpenEXR.File(header, {"Z": world[inside].copy()}).write(str(tmp_path / "d.exr"))
    np.testing.assert_array_equal(read_depth(tmp_path / "d.exr").values[0], stored[shown])


@pytest.mark.parametrize("name", ["box", "overscan", "red"])
def test_a_scene_keeps_those_values(name):
    maps = read_depth(CASES / f"{name}.exr")
    assert torch.equal(scene_from_depth(still(), maps).depth, to_depth(maps))


def test_depth_in_red():
    np.testing.assert_allclose(depth_of(CASES / "red.exr")[0], FLOOR, rtol=1e-6)


@pytest.mark.parametrize(
    "channels",
    [
        {"R": ZERO, "G": ZERO, "B": FLOOR, "A": ZERO + 1},
        {"R": FLOOR, "G": ZERO + 1, "B": ZERO},
        {"R": FLOOR, "G": ZERO},
        {"R": ZERO, "G": FLOOR},
        {"R": ZERO, "G": ZERO, "B": ZERO, "A": FLOOR},
        {"R": ZERO + 1, "depth.R": ZERO, "depth.G": FLOOR, "depth.B": ZERO, "depth.A": ZERO + 1},
        {"R": ZERO + 1, "VRayZDepth.R": FLOOR, "VRayZDepth.G": FLOOR, "VRayZDepth.B": FLOOR},
        {"R": ZERO + 1, "Z.R": FLOOR, "N.Z": ZERO},
        {"ViewLayer.Depth.Z": FLOOR, "ViewLayer.Denoising Depth.Z": ZERO},
    ],
)
def test_depth_in_any_one_channel_or_layer(tmp_path, channels):
    OpenEXR.File({}, dict(channels)).write(str(tmp_path / "d.exr"))
    assert np.array_equal(depth_of(tmp_path / "d.exr")[0], FLOOR)


@pytest.mark.parametrize("name", ["Z", "R", "depth.Z"])
def test_depth_in_a_part_of_its_own(tmp_path, name):
    parts = {"rgba": dict.fromkeys("RGB", ZERO), "depth": {name: FLOOR}, "P": dict.fromkeys("XYZ", ZERO)}
    OpenEXR.File([OpenEXR.Part({}, each, part) for part, each in parts.items()]).write(str(tmp_path / "d.exr"))
    assert np.array_equal(depth_of(tmp_path / "d.exr")[0], FLOOR)


def test_the_largest_half_float_is_sky(tmp_path):
    OpenEXR.File({}, {"Z": np.float16([[65504, 3], [2, 1]])}).write(str(tmp_path / "d.exr"))
    assert depth_of(tmp_path / "d.exr").tolist() == [[[np.inf, 3], [2, 1]]]


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("d.tif", FLOOR),
        ("d.tiff", (FLOOR * 1000).round().astype(np.uint16)),
        ("d.png", (np.dstack((ZERO, ZERO, FLOOR)) * 1000).round().astype(np.uint16)),
    ],
)
def test_distance_in_other_images(tmp_path, name, pixels):
    cv2.imencode(Path(name).suffix, pixels)[1].tofile(tmp_path / name)
    np.testing.assert_allclose(depth_of(tmp_path / name)[0], FLOOR, atol=1e-3)


def sequence(folder, names):
    for level, name in enumerate(names, start=1):
        cv2.imencode(".png", np.full((4, 4), 1000 * level, np.uint16))[1].tofile(folder / f"{name}.png")
    return folder


@pytest.mark.parametrize(
    "names", [[f"d.{n:04}" for n in range(-5, 0)], [f"1305031102.{each}" for each in ("0", "05", "1", "15", "2")]]
)
def test_values_rise_from_frame_to_frame(tmp_path, names):
    assert depth_of(sequence(tmp_path, names))[:, 0, 0].tolist() == [1, 2, 3, 4, 5]


def test_versions_and_gaps_are_named_and_a_pattern_picks_one(tmp_path):
    sequence(tmp_path, ["s_v1.0005", "s_v1.0006", "s_v1.0008", "s_v2.0005", "s_v2.0006"])
    with pytest.raises(ValueError, match=r"s_v1.####.png, s_v2.####.png"):
        read_depth(tmp_path)
    with pytest.raises(ValueError, match="frame 7 is missing"):
        read_depth(tmp_path / "s_v1.####.png")
    assert depth_of(tmp_path / "s_v2.%04d.png")[:, 0, 0].tolist() == [4, 5]


@pytest.mark.parametrize("make", [scene_from_depth, solved_scene])
def test_disparity_in_z_is_asked_about(make):
    maps = read_depth(CASES / "close_up.exr")
    with pytest.raises(ValueError, match=r"Solve Camera, set depth_kind"):
        make(still(), maps)
    depth = make(still(), maps, kind="disparity").depth[0]
    assert depth[18, 32] < depth[0, 0]


@pytest.mark.parametrize("rows", [torch.linspace(0, 1, 36), torch.linspace(0.3, 1, 36)])
def test_a_bare_floor_that_ends_at_1_is_asked_about(rows):
    with pytest.raises(ValueError, match="depth_kind"):
        scene_from_depth(still(), DepthMaps(rows[None, :, None].repeat(1, 1, 64), True, "distance"))
