import pytest
import torch

from benchmarks import golden
from support.scenes import moved, wall
from wiw_core import warp
from wiw_core.evidence.encode import encode_view, shown_to_model
from wiw_core.evidence.support import by_latent, token_means, token_support
from wiw_core.grid import latent_shape
from wiw_core.render.warp import feather
from wiw_core.scene.shot import set_up_shot


def test_token_weights_match_the_authors():
    tensors, _ = golden.load("geometry_token_weights", golden.OURS)
    visibility = feather((tensors["mask"] > 0).float(), outside=0.0)
    torch.testing.assert_close(visibility, tensors["vis"], atol=1e-6, rtol=0)
    for support, expected in ((visibility, "weight"), (tensors["tie_vis"], "tie_weight")):
        weights = torch.stack([token_support(part) for part in by_latent(token_means(support))])
        assert torch.equal(weights, tensors[expected])


def test_a_view_is_encoded_filled_and_previewed_as_it_is_encoded():
    scene = wall(13, (128, 96))
    shot = set_up_shot(scene, moved(scene, "pan", degrees_right=25), 128 * 96)
    view, clip = warp(scene, shot.working), []

    def encode(frames):
        clip.extend(torch.cat(list(frames)).cpu())
        return torch.zeros(latent_shape(4, shot.working.size))

    evidence = encode_view(view, shot, encode)
    assert len(clip) == 13 and clip[-1].amax(-1).min() > 0
    assert evidence.support[0].min() == 1 and not evidence.support[3, :, -2:].any()
    picture, support = next(shown_to_model(view, [3]))
    torch.testing.assert_close(picture, clip[-1])
    assert torch.equal(support, evidence.support[3])
    with pytest.raises(ValueError, match="another shot"):
        encode_view(warp(scene, moved(scene, "pan", degrees_right=5)), shot, encode)
