import tracemalloc

import cv2
import numpy as np
import OpenEXR
import pytest
import torch

from benchmarks.meters import Allocations
from support.media import encode
from wiw_core.depth.files import read_depth
from wiw_core.depth.maps import DepthMaps, fit_mask, from_network, from_pictures, require_fit, to_depth

TRUE = torch.linspace(2, 10, 24)[None, :, None].expand(3, 24, 32).contiguous()
DISPARITY = (1 / TRUE - 0.1) / 0.4


def write_png(path, values):
    path.parent.mkdir(exist_ok=True)
    cv2.imencode(".png", values)[1].tofile(path)


def write_exr(path, channels):
    with OpenEXR.File({"compression": OpenEXR.ZIP_COMPRESSION}, channels) as file:
        file.write(str(path))


@pytest.mark.parametrize(
    ("kind", "values"),
    [("disparity", DISPARITY), ("distance", (TRUE - 2) / 8), ("distance, near is white", (10 - TRUE) / 8)],
)
def test_a_picture_with_the_right_ratio_gives_the_true_shape(kind, values):
    maps = from_pictures(values[..., None].expand(-1, -1, -1, 4))
    torch.testing.assert_close(to_depth(maps, kind, 5.0) * 2, TRUE, atol=1e-4, rtol=0)


def test_measured_distance_keeps_its_units_its_holes_and_its_sky():
    values = TRUE.clone()
    values[0, 0, :5] = torch.tensor([torch.nan, 0, -1, torch.inf, -torch.inf])
    depth = to_depth(DepthMaps(values, True, "distance"))
    assert depth[0, 0, :5].tolist() == [0, 0, 0, torch.inf, 0] and torch.equal(depth[1:], TRUE[1:])


@pytest.mark.parametrize("level", [0.0, 0.5, 1.0])
def test_constant_disparity_is_a_flat_wall(level):
    depth = to_depth(DepthMaps(torch.full((2, 8, 8), level), False, "disparity"))
    assert len(depth.unique()) == 1 and 0 < depth.max() < torch.inf


def test_depth_that_cannot_be_meant_is_refused():
    with pytest.raises(ValueError, match="no usable value"):
        to_depth(DepthMaps(torch.zeros(1, 8, 8), True, "distance"))
    with pytest.raises(ValueError, match="colour map"):
        from_pictures(torch.stack((DISPARITY, 1 - DISPARITY, DISPARITY**2), dim=-1))
    with pytest.raises(ValueError, match="distance or disparity"):
        to_depth(from_pictures(TRUE[..., None]))
    with pytest.raises(ValueError, match="3 frames and the video has 4"):
        require_fit("The depth", TRUE, 4, (64, 48))
    with pytest.raises(ValueError, match="rotated"):
        require_fit("The depth", TRUE, 3, (48, 64))


def test_masks_may_be_single_or_empty():
    assert fit_mask(torch.ones(1, 24, 32), 3, (64, 48)).shape == (3, 24, 32)
    assert fit_mask(torch.zeros(1, 64, 64), 3, (64, 48)) is None


def test_a_png_sequence_keeps_16_bits_and_its_numbers_order(tmp_path):
    folder = tmp_path / "глубина 1"
    for number, level in ((9, 40009), (10, 40010), (11, 40100)):
        write_png(folder / f"z_{number}.png", np.full((8, 8), level, np.uint16))
    (folder / "._z_9.png").write_bytes(b"left by macOS")
    (folder / "Thumbs.db").write_bytes(b"left by Windows")
    assert to_depth(read_depth(folder))[:, 0, 0].tolist() == pytest.approx([40.009, 40.01, 40.1], abs=1e-5)
    assert read_depth(folder, first=1, count=1).values[:, 0, 0].tolist() == pytest.approx([40.01])


@pytest.mark.parametrize("names", [["Z"], ["Y"], ["R", "G", "B", "A"], ["ViewLayer.Depth.Z"], ["depth.Z"], ["V"]])
def test_exr_depth_is_found_under_the_names_that_applications_use(tmp_path, names):
    values = TRUE[0].numpy().copy()
    values[0, 0] = 1e10
    others = {"ViewLayer.Normal.Z": np.zeros_like(values)} if "." in names[0] else {}
    write_exr(tmp_path / "z.exr", dict.fromkeys(names, values) | others)
    depth = to_depth(read_depth(tmp_path / "z.exr"))[0]
    assert depth[0, 0] == torch.inf and torch.equal(depth[1:], TRUE[0, 1:])


def test_a_depth_video_and_an_array_are_disparity(tmp_path):
    levels = (DISPARITY * 255).round().byte()[..., None].expand(-1, -1, -1, 3).contiguous()
    encode(tmp_path / "d.mp4", levels, "-crf", "0", "-pix_fmt", "yuv420p")
    np.savez(tmp_path / "d.npz", meta="text", disp=DISPARITY.half().numpy())
    for name in ("d.mp4", "d.npz"):
        torch.testing.assert_close(to_depth(read_depth(tmp_path / name), depth_ratio=5.0) * 2, TRUE, atol=0, rtol=0.03)


@pytest.mark.parametrize("name", ["a.png", "a.exr", "a.npz", "a.npy", "a.mp4"])
@pytest.mark.parametrize("content", [b"", b"not what its name says"])
def test_a_damaged_file_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=name):
        read_depth(tmp_path / name)


def test_pickled_arrays_and_mixed_folders_are_refused(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}], dtype=object))
    with pytest.raises(ValueError, match="not a readable array"):
        read_depth(tmp_path / "objects.npy")
    for name in ("depth_1.png", "normal_1.png"):
        write_png(tmp_path / name, np.zeros((4, 4), np.uint8))
    with pytest.raises(ValueError, match="mixes sequences"):
        read_depth(tmp_path)


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
@pytest.mark.parametrize("order", "CF")
def test_arrays_are_read_in_either_memory_order_and_a_trim_keeps_their_kind(tmp_path, save, order):
    values = np.random.default_rng(0).random((5, 1, 6, 7)).astype(">f8", order=order)
    values[4] *= 9
    save(path := tmp_path / ("d.npy" if save is np.save else "d.npz"), values)
    maps = read_depth(path, first=1, count=2)
    assert np.array_equal(maps.values, values[1:3, 0].astype(np.float32)) and maps.measured


@pytest.mark.parametrize("name", ["d.npy", "d.npz", "d.mkv", "frames"])
def test_loading_holds_the_clip_only_once(tmp_path, name):
    levels, path = np.random.default_rng(0).integers(1, 255, (100, 96, 128), np.uint8), tmp_path / name
    if name == "d.mkv":
        encode(path, torch.from_numpy(levels)[..., None].repeat(1, 1, 1, 3), "-c:v", "ffv1")
    elif name == "frames":
        for number, frame in enumerate(levels):
            write_png(path / f"{number}.png", frame)
    else:
        (np.save if name == "d.npy" else np.savez_compressed)(path, levels.astype(np.float32))
    with Allocations() as tensors:
        size = read_depth(path).values.nbytes
    tracemalloc.start()  # it sees NumPy's arrays, and not torch's
    read_depth(path)
    arrays = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert size == 4 * levels.size and tensors.peak + arrays < 1.2 * size


def test_converting_copies_at_most_once_and_leaves_its_input_alone(monkeypatch):
    monkeypatch.setattr("wiw_core.depth.maps.RANGE_SAMPLES", 1000)
    images = DISPARITY[:1, :, :, None].repeat(100, 2, 2, 3)
    before = images.clone()
    with Allocations() as tensors:
        depth = to_depth(from_pictures(images), "disparity")
    assert tensors.peak < 1.2 * depth.nbytes and torch.equal(images, before)
    assert to_depth(DepthMaps(TRUE, True, "distance")) is TRUE and from_network(TRUE, TRUE * 0, 0.5) is TRUE
    assert torch.equal(from_network(TRUE, TRUE, 9).isinf(), TRUE.ge(9)) and TRUE.isfinite().all()
