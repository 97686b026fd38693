import pytest
import torch

from benchmarks import golden
from benchmarks.plain import plain_rollout
from wiw_core.backbone.checkpoint import load_model
from wiw_core.memory.store import Placement
from wiw_core.sampling.rollout import rollout

WIW, SETTINGS = golden.load("08_rollout_wiw")
PLACEMENTS = pytest.mark.parametrize(
    "placement", [Placement(), Placement(streamed_layers=99, pinned_bytes=2**20)], ids=["resident", "streamed"]
)


def generate(job, tensors, settings, device, placement, dtype=torch.float32):
    model = load_model(golden.checkpoint(settings), dtype, device)
    return torch.cat(list(rollout(model, job, tensors["y"], device, placement)), dim=1)


@PLACEMENTS
def test_plain(device, placement):
    tensors, settings = golden.load("06_rollout_plain")
    job = golden.plain_job(tensors, settings)
    golden.assert_matches(job.camera.steps, tensors["relative_poses"], settings)
    golden.assert_matches(generate(job, tensors, settings, device, placement), tensors["latents"], settings)


@PLACEMENTS
@pytest.mark.parametrize("run", SETTINGS["runs"])
def test_with_evidence(run, device, placement):
    latents = generate(golden.wiw_job(WIW, SETTINGS, run), WIW, SETTINGS, device, placement)
    golden.assert_matches(latents, WIW[f"latents.{run}"], SETTINGS)


def test_bf16_stays_close(device):
    run = list(SETTINGS["runs"])[-1]
    latents = generate(golden.wiw_job(WIW, SETTINGS, run), WIW, SETTINGS, device, Placement(), torch.bfloat16)
    expected = WIW[f"latents.{run}"]
    assert (latents - expected).norm() / expected.norm() < 2e-2


@pytest.mark.parametrize("run", [None, *SETTINGS["runs"]])
def test_the_benchmarks_baseline(run, device):
    tensors, settings = (WIW, SETTINGS) if run else golden.load("06_rollout_plain")
    job = golden.wiw_job(tensors, settings, run) if run else golden.plain_job(tensors, settings)
    model = load_model(golden.checkpoint(settings), device=device)
    latents = torch.cat(list(plain_rollout(model, job, tensors["y"], device)), dim=1)
    golden.assert_matches(latents, tensors[f"latents.{run}" if run else "latents"], settings)
