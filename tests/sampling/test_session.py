"""A Session is given one chunk at a time, with no job and no length."""

import dataclasses

import pytest
import torch

from support.jobs import SIZE, generate, tiny_job, tiny_model
from support.progress import Recorder
from wiw_core.evidence.blocks import OWN, Latent
from wiw_core.memory.regions import Demand
from wiw_core.memory.store import Placement
from wiw_core.sampling.chunk import Chunk, Retrieved
from wiw_core.sampling.history import History
from wiw_core.sampling.session import Session


def chunk_of(job, condition, number, **fields):
    span = job.span(number)
    evidence = [each[span] for each in job.evidence]
    return Chunk(job.camera[span], job.prompts[number], condition[:, span], evidence, **fields)


def session_for(job, device="cpu", streamed=0, **demand):
    demand = dataclasses.replace(Demand.of_size(SIZE), **demand)
    return Session(tiny_model(device), demand, job.noise, device, Placement(streamed), guidance=job.guidance)


@pytest.mark.parametrize("streamed", [0, 3])
@pytest.mark.parametrize("known", [(), (0, 1), (1, 2, 4)], ids=["none", "the start", "between others"])
def test_any_mix_of_steps_and_commits_gives_the_latents_of_one_rollout(known, streamed, device):
    job, condition = tiny_job(6)
    job = dataclasses.replace(job, prompts=[*job.prompts[:2], *[torch.randn(7, 16)] * 4])
    expected = generate(job, condition, device).split(4, dim=1)
    with session_for(job, device, streamed) as session:
        for number, latents in enumerate(expected):
            if number in known:
                session.commit(latents, chunk_of(job, condition, number))
            else:
                found = session.step(chunk_of(job, condition, number))
                torch.testing.assert_close(found, latents, atol=2e-5 * (device.type != "cpu"), rtol=0)


def test_a_video_can_read_the_one_before_it_in_the_same_session():
    (first, first_condition), (job, condition) = tiny_job(2, seed=4), tiny_job(1)
    wanted = [Latent(OWN, 1), Latent(OWN, 6)]
    results = []
    for by_stepping in (True, False):
        with session_for(first, retrieved=2) as session:
            for number, latents in enumerate(generate(first, first_condition).split(4, dim=1)):
                chunk = chunk_of(first, first_condition, number, to_archive=[wanted[number]])
                session.step(chunk) if by_stepping else session.commit(latents, chunk)
            session.rewind()
            results.append(session.step(chunk_of(job, condition, 0, retrieved=Retrieved(wanted))))
    alone = generate(dataclasses.replace(job, noise=first.noise, history=History([[]])), condition)
    assert torch.equal(*results) and (results[0] - alone).abs().max() > 1e-3


def test_a_chunk_that_the_session_has_no_room_for_is_refused_and_the_session_goes_on():
    job, condition = tiny_job(2, blocks=2)
    with session_for(job, window_tokens=0) as session:
        both = chunk_of(job, condition, 0)
        with pytest.raises(ValueError, match="2 blocks of evidence, and the session was made for 1"):
            session.step(both)
        with pytest.raises(ValueError, match="3 latents of 24 tokens"):
            session.step(Chunk(job.camera[:3], job.prompts[0], condition[:, :3]))
        assert session.step(dataclasses.replace(both, evidence=[])).shape == (16, 4, 8, 12)
        with pytest.raises(ValueError, match="4 latents in its window"):
            session.step(dataclasses.replace(both, evidence=[]))


def test_a_session_that_was_stopped_within_a_chunk_refuses_to_go_on():
    job, condition = tiny_job(2)
    with session_for(job) as session:
        session.step(chunk_of(job, condition, 0))
        session.progress = Recorder(KeyboardInterrupt, after_checks=1)
        for error in (KeyboardInterrupt, RuntimeError):
            with pytest.raises(error):
                session.step(chunk_of(job, condition, 1))
