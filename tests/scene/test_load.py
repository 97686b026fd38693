import functools

import OpenEXR
import pytest
import torch

from benchmarks.warp_cases import soften
from support.media import encode
from support.scenes import court
from wiw_core import load_scene
from wiw_core.camera.formats.export import save_camera
from wiw_core.depth.colour_maps import table
from wiw_core.images import as_bytes

LOSSLESS = ("-c:v", "ffv1")


@functools.cache
def pictures():
    """The colour, the depth in inferno, and the mask, as bytes."""
    scene = court((0, 2, 4, 6))[0]
    levels = as_bytes(scene.depth.min() / scene.depth)
    mask = as_bytes(scene.mask.float())[..., None].repeat(1, 1, 1, 3)
    return as_bytes(scene.frames), torch.from_numpy(table("inferno")[levels.numpy()]), mask


def test_a_scene_is_loaded_from_paths_or_strings(tmp_path):
    truth = court((0, 2, 4, 6))[0]
    video, depth, mask = (encode(tmp_path / f"{n}.mkv", each, *LOSSLESS) for n, each in enumerate(pictures()))
    scene = load_scene(str(video), str(depth), str(mask))
    assert torch.equal(scene.frames, pictures()[0]) and torch.equal(scene.mask, truth.mask > 0.5)
    assert torch.corrcoef(torch.stack((scene.depth, truth.depth)).flatten(1).reciprocal())[0, 1] > 0.99
    assert load_scene(video).depth.isinf().all()
    matchmove = load_scene(video, depth, camera=save_camera(truth.camera, tmp_path / "path", "chan", 24, 1, "XYZ"))
    torch.testing.assert_close(matchmove.camera.c2w, truth.camera.c2w, atol=1e-4, rtol=0)


@pytest.mark.parametrize("held", [True, False])
def test_colour_beside_depth_gives_the_scene_that_two_files_give(tmp_path, monkeypatch, held):
    colour, depth, _ = pictures()
    video, both = encode(tmp_path / "v.mkv", colour, *LOSSLESS), tmp_path / "both.mkv"
    encode(both, torch.cat((colour, torch.full_like(colour[:, :, :50], 255), depth), 2), *LOSSLESS)
    apart = load_scene(video, encode(tmp_path / "d.mkv", depth, *LOSSLESS))
    if not held:
        monkeypatch.setattr("wiw_core.media.video_reader.HELD_BYTES", 0)
    for scene in (load_scene(both, both), load_scene(video, both), load_scene(both)):
        assert torch.equal(scene.depth, apart.depth) and torch.equal(scene.camera.c2w, apart.camera.c2w)
        assert torch.equal(torch.stack(list(scene.frames)), colour)
        assert torch.equal(scene.frames[1:3, :5], colour[1:3, :5]) and torch.equal(scene.frames[-1], colour[-1])


@pytest.mark.parametrize("blurred", [False, True])
def test_distance_in_metres_is_refined_only_if_a_network_made_it(tmp_path, blurred):
    true = court((0, 2, 4, 6))[0].depth
    (tmp_path / "depth").mkdir()
    for number, depth in enumerate(soften(true) if blurred else true):
        OpenEXR.File({}, {"Z": depth.contiguous().numpy()}).write(str(tmp_path / "depth" / f"{number}.exr"))
    scene = load_scene(encode(tmp_path / "v.mkv", pictures()[0], *LOSSLESS), tmp_path / "depth")
    assert (scene.depth_error is not None) == blurred != torch.equal(scene.depth, true)
    assert float((scene.depth / true).nanmedian()) == pytest.approx(1, abs=0.02)
