import pytest
import torch

from support.scenes import court
from wiw_core.depth.maps import DepthMaps
from wiw_core.images import resize
from wiw_core.media.footage import Footage
from wiw_core.media.playback import Playback
from wiw_core.scene.load import Source, scene_from_depth


def made(frames, maps, kind="auto"):
    return scene_from_depth(Source(Footage(frames, Playback()), 64), maps, kind)


def sliding_band():
    """A band that slides over a wall. It has no floor and no outline that curves, so only motion shows its place."""
    wall, band = resize(torch.rand(2, 30, 50, 3, generator=torch.Generator().manual_seed(0)), (320, 180))
    frames, disparity = wall.repeat(8, 1, 1, 1), torch.full((8, 180, 320), 0.2)
    for number in range(8):
        for left in (20, 180):
            columns = slice(left + 4 * number, left + 80 + 4 * number)
            frames[number, :, columns], disparity[number, :, columns] = band[:, left : left + 80], 0.9
    return frames, disparity


@pytest.mark.parametrize("moments", [(0,), (0, 2, 4, 6)])
def test_a_clip_or_a_still_passes_only_the_right_way_round(moments):
    scene = court(moments)[0]
    disparity = scene.depth.min() / scene.depth
    made(scene.frames, DepthMaps(scene.depth, True, "distance"))
    made(scene.frames, DepthMaps(disparity, False, "disparity"))
    for wrong in (DepthMaps(disparity, True, "distance"), DepthMaps(1 - disparity, False, "disparity")):
        with pytest.raises(ValueError, match=r"looks inverted.*depth_kind.*disparity.*distance"):
            made(scene.frames, wrong)


def test_occlusion_decides_where_the_layout_cannot():
    frames, disparity = sliding_band()
    made(frames, DepthMaps(disparity, False, "disparity"))
    with pytest.raises(ValueError, match="looks inverted"):
        made(frames, DepthMaps(1 - disparity, False, "disparity"))


def test_distance_that_could_be_disparity_is_asked_about_when_nothing_decides():
    frames, disparity = sliding_band()
    with pytest.raises(ValueError, match="does not show whether"):
        made(frames[:1], DepthMaps(disparity[:1], True, "distance"))
    made(frames[:1], DepthMaps(2 / disparity[:1], True, "distance"))


def test_a_named_kind_goes_through_with_a_note_if_it_is_clearly_wrong():
    frames, disparity = sliding_band()
    maps = DepthMaps(disparity, True, "distance")
    assert "looks inverted" in " ".join(made(frames, maps, "distance").notes)
    assert "inverted" not in " ".join(made(frames, maps, "disparity").notes)


@pytest.mark.parametrize("rows", [torch.ones(36), torch.linspace(2, 9, 36), torch.linspace(9, 2, 36)])
def test_a_bare_wall_floor_or_ceiling_is_taken_as_given(rows):
    depth = rows[None, :, None].repeat(1, 1, 64)
    assert torch.equal(made(court((0,))[0].frames, DepthMaps(depth, True, "distance")).depth, depth)
