import cv2
import numpy as np
import pytest
import torch

from support.media import encode
from support.scenes import court
from wiw_core.depth.colour_maps import NAMES, table
from wiw_core.depth.files import read_depth
from wiw_core.depth.maps import from_pictures
from wiw_core.images import as_bytes


def levels():
    inverse_depth = court()[0].depth.reciprocal()
    return as_bytes(inverse_depth / inverse_depth.max())


def painted(name):
    colours = np.arange(256, dtype=np.uint8)[:, None].repeat(3, 1) if name == "grey" else table(name)
    return torch.from_numpy(colours[levels().numpy()])


def error(maps):
    """In levels of 255."""
    assert maps.values.shape == levels().shape and maps.usual_kind == "disparity" and not maps.measured
    return (maps.values * 255 - levels()).abs()


def test_red_is_near_in_spectral_and_turbo():
    assert table("Spectral")[[0, -1]].tolist() == [[94, 79, 162], [158, 1, 66]]
    assert table("turbo")[-1].tolist() == [122, 4, 3]


@pytest.mark.parametrize("name", NAMES)
def test_a_colour_map_is_read_from_images_frames_and_lossy_video(name, tmp_path):
    pictures = painted(name)
    assert error(from_pictures(pictures / 255)).max() < 1.5  # two neighbouring levels can have the same bytes
    for number, picture in enumerate(pictures.numpy()):
        cv2.imwrite(str(tmp_path / f"{number}.png"), cv2.cvtColor(picture, cv2.COLOR_RGB2BGRA))
    assert error(read_depth(tmp_path)).max() < 1.5
    lossy = error(read_depth(encode(tmp_path / "d.mp4", pictures, "-crf", "18", "-pix_fmt", "yuv420p")))
    assert lossy.mean() < 2 and (lossy > 25).float().mean() < 0.005


def test_a_first_frame_that_is_all_far_does_not_choose_the_map(tmp_path):
    pictures = painted("magma").repeat(2, 1, 1, 1)
    pictures[0] = torch.from_numpy(table("magma")[0])
    values = read_depth(encode(tmp_path / "d.mkv", pictures, "-c:v", "ffv1")).values
    assert values[0].max() < 0.01 and (values[2:] * 255 - levels()).abs().max() <= 1


@pytest.mark.parametrize("name", ["inferno", "Spectral", "grey"])
@pytest.mark.parametrize(("axis", "gap", "order"), [(2, 0, 1), (2, 50, 1), (2, 0, -1), (1, 0, 1), (1, 8, -1)])
def test_depth_is_found_beside_its_colour(name, axis, gap, order, tmp_path):
    colour = as_bytes(court()[0].frames)
    white = torch.full_like(colour, 255).narrow(axis, 0, gap)
    both = torch.cat([colour, white, painted(name)][::order], axis)
    video = encode(tmp_path / "d.mp4", both, "-crf", "18", "-pix_fmt", "yuv420p")
    for maps in (from_pictures(both / 255), read_depth(video)):
        assert error(maps).mean() < 2
        assert torch.equal(both[:, maps.colour_panel.rows, maps.colour_panel.columns], colour)


def test_ordinary_pictures_and_grids_of_panels_are_refused():
    colour = court()[0].frames
    luma, height = colour.mean(-1, keepdim=True), torch.linspace(0, 1, colour.shape[1])[:, None, None]
    sky = torch.tensor([0.25, 0.1, 0.4]).lerp(torch.tensor([1.0, 0.6, 0.15]), height)
    overcast = colour.where(height > 0.5, 0.5 + 0.6 * height)
    depth = painted("inferno") / 255
    grid = torch.cat((torch.cat((colour, depth), 1), torch.cat((depth, depth), 1)), 2)
    sepia, sunset = luma * torch.tensor([1.0, 0.8, 0.55]), sky * (0.3 + luma).clamp(max=1)
    for picture in (colour, sepia, sunset, overcast, grid):
        with pytest.raises(ValueError, match="neither in a known colour map"):
            from_pictures(picture)
