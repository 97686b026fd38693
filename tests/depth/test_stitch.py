import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from support.scenes import random_poses
from wiw_core.camera.poses import between
from wiw_core.depth.stitch import Geometry, steady_intrinsics, stitch, windows


@given(st.integers(1, 500), st.integers(4, 64))
def test_windows_cover_the_clip_and_overlap(frames, length):
    spans = windows(frames, length, length // 4)
    assert spans[0].start == 0 and spans[-1].stop == frames
    assert all(len(span) == min(length, frames) for span in spans)
    assert all(a.start < b.start <= a.stop - length // 4 for a, b in zip(spans, spans[1:]))  # noqa: RUF007


@given(st.integers(1, 70), st.integers(0, 99), st.booleans())
def test_windows_in_their_own_scales_and_frames_join_into_the_true_clip(frames, seed, tripod):
    depth = 1 + 9 * torch.rand(frames, 12, 16)
    depth[:, 0, :3] = torch.tensor([torch.inf, 0, torch.inf])
    c2w = random_poses(1, seed).expand(frames, 4, 4) if tripod else random_poses(frames, seed)

    def estimate(span):
        scale = 1.0 if span.start == 0 else 0.2 + span.start % 7
        poses = random_poses(1, seed + span.start) @ c2w[span]
        poses[:, :3, 3] *= scale
        return Geometry(depth[span] * scale, poses, torch.tensor([0.9, 1.2, 0.5, 0.5]).expand(len(span), 4))

    joined = stitch(estimate, windows(frames, 16, 4))
    torch.testing.assert_close(joined.depth, depth, atol=1e-4, rtol=0)
    torch.testing.assert_close(joined.c2w, between(c2w[0], c2w), atol=1e-4, rtol=0)
    assert joined.intrinsics[-1].tolist() == pytest.approx([0.9, 1.2, 0.5, 0.5])


def test_a_noisy_fixed_lens_becomes_one_lens_and_a_zoom_stays_a_zoom():
    fixed = torch.tensor([1.0, 1.5, 0.5, 0.5]) * (1 + 0.02 * torch.randn(60, 1))
    assert len(steady_intrinsics(fixed).unique(dim=0)) == 1
    zooming = fixed * torch.linspace(1, 2, 60)[:, None]
    assert (steady_intrinsics(zooming)[:, 0] - torch.linspace(1, 2, 60)).abs().max() < 0.08
