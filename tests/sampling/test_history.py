import dataclasses
import itertools

import pytest
import torch

from support import oracle
from support.jobs import CONFIG, generate, take_of, tiny_job, tiny_model
from wiw_core.evidence.blocks import OWN, Latent
from wiw_core.memory import archive as archives
from wiw_core.memory.plan import GIB, Memory, Weights, make_plan
from wiw_core.memory.store import Placement
from wiw_core.memory.window import Window
from wiw_core.sampling.history import History
from wiw_core.sampling.rollout import rollout

OWN_READS = [[], [], [], [], [6, 7], [7, 9, 11], [10]]
SHARED_READS = [[1], [], [0, 9], [], [], [19], [9]]


@pytest.fixture(scope="module")
def everything():
    """A job with every channel: warp, body, the source in its own cameras, own and shared history, CGAR and EWA."""
    other, other_condition = tiny_job(5, seed=5)
    other = dataclasses.replace(other, prompts=[*other.prompts[:2], *[torch.randn(7, 16)] * 3])
    take = take_of(other, generate(other, other_condition))
    job, condition = tiny_job(7, blocks=3, cgar=True)
    warp, body, source = job.evidence
    body = dataclasses.replace(body, support=body.support * (body.support < 0.3), min_tokens=1, strength=1.5)
    source = dataclasses.replace(source, camera=tiny_job(7, seed=3)[0].camera, strength=0, steps=frozenset(range(4)))
    reads = [
        [Latent(OWN, n) for n in own] + [Latent(0, n) for n in shared] for own, shared in zip(OWN_READS, SHARED_READS)
    ]
    history = History(reads, [take], strength=2.0, steps=frozenset({1, 2}))
    return dataclasses.replace(job, evidence=[warp, body, source], history=history), condition, [other_condition]


def run(everything, device="cpu", job=None, **options):
    return generate(job or everything[0], everything[1], device, take_conditions=everything[2], **options)


def test_all_channels_at_once_equal_the_dense_equations_that_keep_every_key(everything, device):
    expected = oracle.rollout(tiny_model(), *everything)
    torch.testing.assert_close(run(everything, device), expected, atol=2e-4, rtol=0)
    without = generate(dataclasses.replace(everything[0], history=None), everything[1], device)
    assert (without - expected).abs().max() > 0.01


@pytest.mark.parametrize("packed", [False, True])
def test_spilling_and_streaming_change_nothing_and_leave_nothing(everything, tmp_path, packed, device):
    in_ram = run(everything, device, placement=Placement(packed=packed))
    for budget in (0, 60_000):
        placement = Placement(2, 0, packed, budget, tmp_path)
        assert torch.equal(run(everything, device, placement=placement), in_ram)
    assert not list(tmp_path.iterdir())


@pytest.fixture
def stored(monkeypatch):
    """What is put in the archive, and all that it holds at each of those times."""
    log, put = [], archives.Archive.put

    def spy(self, latent, layer, rows):
        put(self, latent, layer, rows)
        log.append((latent, layer, rows.clone(), dict(self.held)))

    monkeypatch.setattr(archives.Archive, "put", spy)
    return log


def test_only_what_will_be_read_is_held_and_only_until_its_last_read(everything, stored):
    latent_bytes = CONFIG.layers * everything[0].tokens_per_latent * 2 * CONFIG.width * 4
    run(everything, placement=Placement(archive_ram=2 * latent_bytes))
    history = everything[0].history
    assert {entry[0] for entry in stored} == set(itertools.chain(*history.reads))
    assert max(len(entry[3]) for entry in stored) == history.most_held(Window()) == 7
    assert Latent(0, 1) not in stored[-1][3] and Latent(0, 0) not in stored[-1][3]
    assert max(sum(isinstance(each, torch.Tensor) for each in entry[3].values()) for entry in stored) == 2


def test_replayed_keys_and_values_equal_the_originals(stored):
    job, condition = tiny_job(6, cgar=True)
    numbers = [0, 7, 13, 19]
    latents = generate(
        dataclasses.replace(job, history=History([[]] * 5 + [[Latent(OWN, n) for n in numbers]])), condition
    )
    original = {(latent.number, layer): rows for latent, layer, rows, _ in stored}
    stored.clear()
    reader, its_condition = tiny_job(1, seed=2)
    history = History([[Latent(0, n) for n in numbers]], [take_of(job, latents)])
    generate(dataclasses.replace(reader, history=history), its_condition, take_conditions=[condition])
    assert len(stored) == len(original) == len(numbers) * CONFIG.layers
    for latent, layer, rows, _ in stored:
        assert torch.equal(rows, original[latent.number, layer])


@pytest.mark.parametrize("kept", [1, 5, 7])
def test_a_run_that_begins_with_its_own_chunks_ends_the_same(everything, kept, device):
    whole = run(everything, device)
    job = dataclasses.replace(everything[0], kept=whole.split(4, dim=1)[:kept])
    resumed = run(everything, device, job, placement=Placement(2))
    assert torch.equal(resumed[:, : 4 * kept], whole[:, : 4 * kept])
    torch.testing.assert_close(resumed, whole, atol=2e-5 * (device.type == "cuda"), rtol=0)  # its kernels vary by batch


def test_a_history_that_reads_nothing_costs_nothing():
    job, condition = tiny_job()
    idle = dataclasses.replace(job, history=History([[]] * 3))
    assert idle.demand == job.demand and torch.equal(generate(idle, condition), generate(job, condition))


def test_the_plan_counts_the_archive_and_says_what_goes_to_disk(everything):
    demand = dataclasses.replace(everything[0].demand, latent_tokens=2**20, retrieved=1)
    roomy, tight = (
        make_plan(CONFIG, torch.float32, demand, Weights(1, "bf16"), Memory(16 * GIB, ram * GIB)) for ram in (64, 8)
    )
    assert roomy.archive == 7 * 2**20 * 3 * 2 * 48 * 4 and not roomy.spilled and "on disk" not in str(roomy)
    assert 0 < tight.spilled < tight.archive and "on disk" in str(tight) and tight.ram_peak < 8 * GIB


def test_a_cancel_frees_the_archive(everything, stored):
    chunks = rollout(tiny_model(), *everything[:2], placement=Placement(archive_ram=0), take_conditions=everything[2])
    next(chunks)
    chunks.close()
    assert all(each.file.closed for each in stored[-1][3].values())


def test_a_latent_that_is_not_yet_made_cannot_be_read():
    with pytest.raises(ValueError, match="Chunk 1 cannot read latent 4"):
        dataclasses.replace(tiny_job(2)[0], history=History([[], [Latent(OWN, 4)]]))
