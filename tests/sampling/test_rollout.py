import dataclasses

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from support.jobs import generate, tiny_job, tiny_model
from support.scenes import moved, offset, wall
from wiw_core.memory.window import Window
from wiw_core.sampling.rollout import rollout
from wiw_core.sampling.schedule import SeededNoise
from wiw_core.sampling.shot_job import shot_job
from wiw_core.scene.shot import set_up_shot


@given(st.integers(0, 9), st.integers(0, 11), st.integers(1, 5))
def test_the_ring_holds_exactly_the_sink_and_the_recent_latents(sink, recent, chunk):
    window, slots = Window(sink + recent + chunk, sink, chunk), {}
    for start in range(0, 12 * chunk, chunk):
        expected = {latent for latent in range(start) if latent < sink or latent >= start - recent}
        assert {slots[slot] for slot in range(window.held(start))} == expected
        slots |= {slot: start + latent for latent, slot in window.slots(start)}


def test_a_longer_run_begins_the_same_way():
    job, condition = tiny_job(blocks=0)
    short = dataclasses.replace(job, camera=job.camera[:8], prompts=job.prompts[:2])
    assert torch.equal(generate(short, condition[:, :8]), generate(job, condition)[:, :8])


def test_noise_differs_by_seed_chunk_and_step():
    draws = [SeededNoise(seed)(chunk, step, (4,)) for seed in (0, 1, 2**64 - 1) for chunk in (0, 1) for step in (0, 1)]
    assert len({tuple(draw.tolist()) for draw in draws}) == len(draws)


def test_two_half_weight_copies_of_a_block_equal_the_block():
    job, condition = tiny_job()
    job = dataclasses.replace(job, guidance=dataclasses.replace(job.guidance, ewa=0))
    half = dataclasses.replace(job.evidence[0], support=job.evidence[0].support / 2)
    doubled = dataclasses.replace(job, evidence=[half, half])
    torch.testing.assert_close(generate(doubled, condition), generate(job, condition), atol=1e-4, rtol=0)


@pytest.mark.parametrize("field", ["camera", "times", "steps", "strength"])
def test_each_block_has_settings_of_its_own(field):
    job, condition = tiny_job(blocks=2)
    values = {"camera": tiny_job(seed=1)[0].camera, "times": torch.zeros(12), "steps": frozenset({3}), "strength": 3.0}
    first, changed = job.evidence[0], dataclasses.replace(job.evidence[1], **{field: values[field]})
    result = generate(dataclasses.replace(job, evidence=[first, changed]), condition)
    assert (result - generate(job, condition)).abs().max() > 1e-3
    swapped = generate(dataclasses.replace(job, evidence=[changed, first]), condition)
    torch.testing.assert_close(swapped, result, atol=1e-4, rtol=0)


def test_a_nan_stops_the_run_in_its_chunk():
    job, condition = tiny_job()
    job.evidence[0].latents[0, 5, 0, 0] = torch.nan
    chunks = rollout(tiny_model(), job, condition)
    assert next(chunks).isfinite().all()
    with pytest.raises(FloatingPointError, match=r"chunk 2\. Try"):
        next(chunks)


def test_the_opening_prompt_lasts_through_the_lead_in():
    scene, (opening, rest) = wall(40), torch.randn(2, 4, 16)
    for camera, expected in ((scene.camera, 1), (offset(scene.camera, (2, 0, 0)), 4)):
        prompts = shot_job(set_up_shot(scene, camera, 64 * 48), [opening, rest], 0).prompts
        assert [prompt is opening for prompt in prompts] == [chunk < expected for chunk in range(len(prompts))]


def test_evidence_from_another_shot_is_refused():
    scene = wall(45, (96, 64))
    shot, other = (set_up_shot(scene, moved(scene, "pan", degrees_right=angle), 96 * 64) for angle in (5, 6))
    evidence = dataclasses.replace(tiny_job()[0].evidence[0], made_for=other.fingerprint)
    with pytest.raises(ValueError, match="evidence was made for another shot"):
        shot_job(shot, [torch.ones(4, 16)], 0, [evidence])
