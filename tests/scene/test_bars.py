import dataclasses
import functools
import io

import pytest
import torch
import torch.nn.functional as F

from support.media import encode, probe
from support.scenes import court
from wiw_core.camera.formats import read_track
from wiw_core.camera.formats.export import save_camera
from wiw_core.depth.maps import DepthMaps
from wiw_core.depth.stitch import Geometry
from wiw_core.editing.edit import edit_scene
from wiw_core.images import as_bytes, pick
from wiw_core.media.footage import Footage
from wiw_core.media.letterbox import find_letterbox
from wiw_core.media.playback import Playback
from wiw_core.media.video_reader import read_video
from wiw_core.media.video_writer import write_video
from wiw_core.scene.bars import lens_with_bars
from wiw_core.scene.conform import as_source
from wiw_core.scene.load import Source, scene_from_depth

BARS = [(0, 0, 24, 24), (96, 96, 0, 0), (16, 16, 20, 20), (0, 0, 10, 38)]  # left, right, top and bottom


def truth():
    return court((0, 2, 4, 6))[0]


def padded(maps, bars, level=0):
    return F.pad(maps, (0, 0) * (maps.ndim - 3) + bars, value=level)


def found(frames):
    letterbox = find_letterbox(frames)
    if letterbox is None:
        return None
    left, top, right, bottom, (width, height) = letterbox.picture
    return left, width - right, top, height - bottom


@pytest.mark.parametrize("bars", BARS)
@pytest.mark.parametrize(("level", "noise"), [(0, 0), (0.07, 0.015)])
def test_bars_are_found_even_if_noisy_and_grey(bars, level, noise, tmp_path):
    frames = padded(truth().frames, bars, level)
    frames = as_bytes(frames + noise * torch.randn(frames.shape, generator=torch.Generator().manual_seed(0)))
    assert found(frames) == bars
    lossy = found(read_video(encode(tmp_path / "a.mp4", frames, "-pix_fmt", "yuv420p")).frames)
    assert all(0 <= ours - true <= 2 for ours, true in zip(lossy, bars)), lossy


def test_a_bar_that_holds_subtitles_or_meets_dark_scenery_is_as_long_as_its_twin():
    frames = padded(truth().frames, BARS[0])
    frames[1:3, -14:-8, 80:170] = 1
    assert found(frames) == BARS[0]
    night = truth().frames * ((torch.arange(144)[:, None] + torch.arange(256) // 4) > 70)[..., None]
    assert found(padded(night, BARS[0])) == BARS[0]


def test_darkness_is_no_bar():
    frames = truth().frames
    y, x = torch.meshgrid(torch.linspace(-1, 1, 144), torch.linspace(-1, 1, 256), indexing="ij")
    spotlight, vignette, night_sky = (x * x + y * y < 0.6), (1 - x.abs().maximum(y.abs()) / 0.8).clamp(0), y > -0.4
    for dark in (frames * 0, frames * 0.05, *(frames * each[..., None] for each in (spotlight, vignette, night_sky))):
        assert found(dark) is None
    assert found(frames * torch.tensor([0, 0, 1, 1])[:, None, None, None]) is None


@functools.cache
def boxed(bars, depth_has_bars=True):
    scene = truth()
    source = Source(Footage(padded(scene.frames, bars), Playback()), 64, padded(scene.mask.float(), bars))
    depth = padded(scene.depth, bars, 0.1) if depth_has_bars else scene.depth
    return scene_from_depth(source, DepthMaps(depth, True, "distance"))


@pytest.mark.parametrize("bars", BARS[:3])
@pytest.mark.parametrize("depth_has_bars", [True, False])
def test_a_clip_in_bars_gives_the_scene_that_it_gives_without(bars, depth_has_bars):
    scene, plain = boxed(bars, depth_has_bars), boxed((0, 0, 0, 0))
    assert torch.equal(scene.frames, plain.frames) and torch.equal(scene.depth, plain.depth)
    assert torch.equal(scene.mask, plain.mask) and scene.camera.matches(plain.camera)


def test_the_result_has_the_sources_own_bars_at_the_times_shown():
    frames = padded(truth().frames, BARS[0])
    frames[3, -14:-8, 80:170] = 1
    scene = scene_from_depth(Source(Footage(frames, Playback()), 64), DepthMaps(truth().depth, True, "distance"))
    times = torch.tensor([3, 0])
    write_video(file := io.BytesIO(), [scene.frames[times]], scene.playback.retimed(times.float(), 4))
    file.seek(0)
    written = probe(file).frames / 255
    assert (written - frames[times]).abs().mean() < 0.02
    assert written[0, -12, 120].min() > 0.9 and written[1, -20:].max() < 0.05


@pytest.mark.parametrize("bars", BARS[:2])
def test_what_was_made_from_the_whole_frame_follows(bars, tmp_path):
    scene = boxed(bars)
    whole = lens_with_bars(scene.camera, scene)
    assert whole.size == (256 + sum(bars[:2]), 144 + sum(bars[2:]))
    for kind in ("chan", "glb"):
        loaded = as_source(read_track(save_camera(whole, tmp_path / "c", kind, 24)), scene).camera
        torch.testing.assert_close(loaded.intrinsics, scene.camera.intrinsics, atol=0.05, rtol=0)

    small = pick(padded(scene.depth, bars, 0.1), (whole.size[0] // 2, whole.size[1] // 2))
    geometry = Geometry(small, whole.c2w, whole.intrinsics / torch.tensor(whole.size * 2))
    posed = scene_from_depth(Source(Footage(padded(scene.frames, bars), Playback())), geometry)
    assert posed.camera.matches(scene.camera) and posed.depth.min() > 1

    painted = scene.frames[:1].clone()
    painted[:, 40:70, 60:100] = torch.tensor([1.0, 0, 1])
    short = dataclasses.replace(scene, mask=None)
    edits = [edit_scene(short, each[0], follow=False).withheld.masks for each in (painted, padded(painted, bars))]
    assert edits[0].any() and torch.equal(*edits)


def test_dark_scenery_at_both_sides_is_no_pair_of_bars():
    frames = torch.zeros(3, 64, 96, 3, dtype=torch.uint8)
    frames[:, :, 10:48] = 200
    assert find_letterbox(frames) is None
