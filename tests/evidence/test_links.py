import pytest
import torch

from support import golden
from support.scenes import moved, wall
from wiw_core.evidence.links import link_latent, link_shot
from wiw_core.scene.shot import set_up_shot


@pytest.mark.parametrize("case", ["identity", "orbit", "lowconf", "pullback"])
def test_links_match_the_authors(case):
    tensors, _ = golden.load("geometry_cgar_links", golden.OURS)
    lens, size = tensors["K"].float().expand(4, 4), tuple(tensors["size_hw"].flip(0).tolist())
    parts = zip(*(tensors[f"{case}.{name}"].split(4) for name in ("points", "conf", "c2w")))
    links = torch.stack([link_latent(*part, lens, lens, size) for part in parts])
    assert torch.equal(links, tensors[f"{case}.link"].long())


def test_a_truck_of_two_tokens_links_two_tokens_along():
    scene = wall(13, (128, 96))
    shot = set_up_shot(scene, moved(scene, "truck", distance_right=32 / scene.camera.intrinsics[0, 0]), 128 * 96)
    links, own = link_shot(shot), torch.arange(4 * 48).view(4, 6, 8)
    assert torch.equal(links[0], own[0])
    assert torch.equal(links[3, :, :6], own[3, :, 2:]) and (links[3, :, 7] == -1).all()
