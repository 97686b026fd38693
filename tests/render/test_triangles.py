import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.figures import cast
from wiw_core.camera.camera import lift
from wiw_core.images import pixel_centres
from wiw_core.render import raster
from wiw_core.render.splats import MIN_ALPHA, PIXEL_VARIANCE, splat
from wiw_core.render.triangles import corner_weights, rasterise

SIZE, LENS = (37, 23), torch.tensor([30.0, 28, 17.2, 12.6])


@given(st.integers(0, 10**6), st.sampled_from([0.0, 4.0]))
def test_any_triangles_match_ray_casting_even_through_the_camera(seed, distance):
    torch.manual_seed(seed)
    vertices, faces = torch.randn(30, 3) + torch.tensor([0, 0, distance]), torch.randperm(30).view(10, 3)
    depth, face, weights = cast(
        lift(*pixel_centres(SIZE), torch.ones(()), LENS).flatten(0, 1).double(), vertices[faces].double()
    )
    found = rasterise(vertices, faces, LENS, SIZE)
    hit = depth.isfinite()
    assert torch.equal(found.face.flatten().long(), face.where(hit, -1))
    torch.testing.assert_close(found.inverse_depth[found.covered], 1 / depth[hit].float(), atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(corner_weights(vertices, faces, LENS, found)[1], weights[hit].float(), atol=1e-3, rtol=0)


def test_a_mesh_with_edges_through_pixel_centres_has_no_cracks_in_any_batch_size(device, monkeypatch):
    monkeypatch.setattr(raster, "MAX_FRAGMENTS", 50)
    grid = torch.arange(12 * 16).view(12, 16)
    vertices = lift(grid % 16 * 3 - 2.5, grid // 16 * 3 - 2.5, 2 + torch.rand(12, 16), LENS).flatten(0, 1)
    a, b, c, d = (each.flatten() for each in (grid[:-1, :-1], grid[:-1, 1:], grid[1:, :-1], grid[1:, 1:]))
    faces = torch.cat((torch.stack((a, b, c), 1), torch.stack((b, d, c), 1), torch.stack((a, a, b), 1)))
    assert rasterise(vertices.to(device), faces.to(device), LENS, SIZE).covered.all()
    assert not rasterise(-vertices.to(device), faces.to(device), LENS, SIZE).covered.any()


@pytest.mark.parametrize("batch", [100, 2**21])
def test_gaussians_blend_front_to_back_as_a_dense_sum_does(batch, device, monkeypatch):
    monkeypatch.setattr(raster, "MAX_FRAGMENTS", batch)
    centres, axes, colours = (
        torch.randn(60, 3) * 0.7 + torch.tensor([0, 0, 5]),
        0.15 * torch.randn(60, 3, 3),
        torch.rand(60, 4),
    )
    pixels = torch.stack(torch.broadcast_tensors(*pixel_centres(SIZE)), -1)
    total, clear = torch.zeros(*SIZE[::-1], 3), torch.ones(SIZE[::-1])
    for n in centres[:, 2].argsort():

        def place(point):
            return point[:2] / point[2] * LENS[:2] + LENS[2:]

        spread = torch.func.jacrev(place)(centres[n]) @ axes[n]
        variance, offsets = spread @ spread.T + PIXEL_VARIANCE * torch.eye(2), pixels - place(centres[n])
        peak = colours[n, 3] * ((spread @ spread.T).det() / variance.det()).sqrt()
        alpha = peak * (-0.5 * (offsets @ variance.inverse() * offsets).sum(-1)).exp()
        alpha = alpha.clamp(max=0.99) * (alpha > MIN_ALPHA)
        total, clear = total + (clear * alpha)[..., None] * colours[n, :3], clear * (1 - alpha)
    found = splat(centres.to(device), axes.to(device), colours.to(device), LENS, SIZE)
    torch.testing.assert_close(found.support[0].cpu(), 1 - clear, atol=1e-4, rtol=0)
    torch.testing.assert_close((found.rgb * found.support[..., None])[0].cpu(), total, atol=1e-4, rtol=0)
