import pytest
import torch

from benchmarks import golden
from benchmarks.finish import orbiting, score_links
from support.scenes import court, moved, wall
from wiw_core.evidence.links import link_shot
from wiw_core.evidence.voting import link_latent
from wiw_core.scene.shot import set_up_shot


@pytest.mark.parametrize("case", ["identity", "orbit", "lowconf", "pullback"])
def test_links_match_the_authors(case):
    tensors, _ = golden.load("geometry_cgar_links", golden.OURS)
    intrinsics, size = tensors["K"].float().expand(4, 4), tuple(tensors["size_hw"].flip(0).tolist())
    parts = zip(*(tensors[f"{case}.{name}"].split(4) for name in ("points", "conf", "c2w")))
    links = torch.stack([link_latent(*part, (intrinsics, intrinsics), size)[0] for part in parts])
    assert torch.equal(links, tensors[f"{case}.link"].long().flatten(1))


def test_a_truck_of_two_tokens_links_two_tokens_along():
    scene = wall(13, (128, 96))
    shot = set_up_shot(scene, moved(scene, "truck", distance_right=32 / scene.camera.intrinsics[0, 0]), 128 * 96)
    links, own = link_shot(shot)[0], torch.arange(4 * 48).view(4, 6, 8)
    assert torch.equal(links[0], own[0])
    assert torch.equal(links[3, :, :6], own[3, :, 2:]) and (links[3, :, 7] == -1).all()


@pytest.mark.parametrize("times", [range(13), [0, 1, 2, 3, 4, 4, 4, 4, 4, 9, 8, 7, 6]], ids=["as filmed", "retimed"])
def test_links_point_at_the_true_surface_even_when_it_is_hidden_now(times):
    scene, source = court(tuple(range(0, 65, 5)))
    camera = orbiting(scene, 15)[list(times)]
    scores = score_links(set_up_shot(scene, camera, 512 * 288), source.time)
    assert scores["seen tokens linked"] > 90 and scores["of those, right"] > 95
    assert scores["hidden tokens linked"] > 10 and scores["links across time that are right"] > 80
    assert scores["mean weight of right links"] > scores["mean weight of wrong links"]
