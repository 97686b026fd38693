import collections
import contextlib
import dataclasses
import gc
import threading

import psutil
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.jobs import random_job
from benchmarks.meters import Allocations, last_chunk_flops, peak_bytes
from benchmarks.sampler import plan_for
from support.jobs import CONFIG, generate, tiny_job, tiny_model
from support.progress import Recorder
from wiw_core.backbone.checkpoint import random_model
from wiw_core.backbone.config import LINGBOT_1_3B, LINGBOT_14B, Config
from wiw_core.backbone.transformer import Transformer
from wiw_core.memory.plan import GIB, Memory, Weights, activation_bytes, layer_bytes, make_plan
from wiw_core.memory.regions import Demand
from wiw_core.memory.store import STAGES, Placement, Region, Store
from wiw_core.sampling.rollout import rollout


@pytest.mark.parametrize("streamed", [1, 2, 3])
@pytest.mark.parametrize("packed", [False, True])
def test_streamed_and_resident_runs_give_the_same_latents(streamed, packed, device):
    job = tiny_job(6, blocks=2, cgar=True)
    resident = generate(*job, device, placement=Placement(packed=packed))
    assert torch.equal(generate(*job, device, placement=Placement(streamed, 2**16, packed)), resident)


def test_8_bit_keys_are_close_but_not_the_default():
    job = tiny_job(4, cgar=True)
    exact = generate(*job)
    assert 0 < (generate(*job, placement=Placement(packed=True)) - exact).norm() / exact.norm() < 0.005


def test_a_chunk_uses_each_weight_four_times_and_the_camera_weights_once():
    model, uses = tiny_model(), collections.Counter()
    for name, layer in model.blocks[0].named_modules():
        layer.register_forward_hook(lambda *_, name=name: uses.update([name]))
    generate(*tiny_job(5, blocks=2, cgar=True), model=model)
    assert (uses["self_attn.k"], uses["ffn.0"], uses["cam_scale_layer"], uses["cross_attn.k"]) == (20, 20, 5, 1)


def test_a_still_camera_computes_its_terms_once_and_gives_the_same_latents():
    job, condition = tiny_job(blocks=0)
    model, rows = tiny_model(), []
    model.blocks[0].cam_scale_layer.register_forward_hook(lambda _, given, out: rows.append(len(out)))
    still = job.camera[[0] * 12]
    shared = generate(dataclasses.replace(job, camera=still), condition, model=model)
    assert rows == [job.tokens_per_latent]
    jittered = dataclasses.replace(still, intrinsics=still.intrinsics + 2e-5 * torch.arange(12)[:, None])
    torch.testing.assert_close(
        generate(dataclasses.replace(job, camera=jittered), condition), shared, atol=2e-4, rtol=0
    )


@pytest.mark.parametrize(
    ("config", "options", "packed"),
    [
        (Config(256, 704, 3, 2, 16), {}, False),
        (Config(256, 1536, 3, 2, 16), {"blocks": 0}, False),
        (Config(256, 704, 3, 2, 16), {"blocks": 3, "cgar": True}, True),
    ],
)
def test_the_plan_covers_measured_allocations_without_much_waste(config, options, packed):
    config = dataclasses.replace(config, layers=2)
    model, job = random_model(config), random_job(config, (160, 96), 5, **options)
    sizes = (config, torch.float32, job[0].demand, packed)
    planned = activation_bytes(*sizes) + (config.layers + STAGES) * layer_bytes(*sizes)
    measured = peak_bytes(rollout(model, *job, placement=Placement(config.layers, 0, packed)))
    assert measured <= planned <= 1.5 * measured


@pytest.mark.slow
def test_the_real_width_runs_with_no_wait_for_the_device_and_within_its_budgets():
    """Reading any value back from the meta device would raise."""
    config = dataclasses.replace(LINGBOT_14B, layers=2)
    model, job = Transformer(config, dtype=torch.bfloat16), random_job(config, (832, 464), 6, cgar=True)
    sizes = (config, torch.bfloat16, job[0].demand, False)
    assert peak_bytes(rollout(model, *job, "meta")) <= activation_bytes(*sizes) + 2 * layer_bytes(*sizes)
    flops = last_chunk_flops(rollout(model, *random_job(config, (832, 464), 6, holes=False), "meta"))
    assert flops < 1730e12 * config.layers / LINGBOT_14B.layers


def test_memory_does_not_grow_with_the_clip():
    short, long = (peak_bytes(rollout(tiny_model(), *tiny_job(chunks, holes=False))) for chunks in (6, 24))
    assert long == short


@pytest.mark.parametrize("error", [KeyboardInterrupt, torch.OutOfMemoryError])
def test_after_an_interruption_memory_is_back_and_the_next_run_works(error):
    model, job, placement = tiny_model(), tiny_job(), Placement(CONFIG.layers)
    expected, threads = generate(*job, model=model), threading.active_count()
    gc.disable()
    try:
        with Allocations() as meter, contextlib.suppress(error):
            generate(*job, model=model, placement=placement, progress=Recorder(error, after_checks=19))
    finally:
        gc.enable()
    assert meter.peak > 0 and meter.live == 0 and threading.active_count() == threads
    assert torch.equal(generate(*job, model=model, placement=placement), expected)


def test_the_released_models_fit_the_promised_cards():
    large, small = plan_for(LINGBOT_14B, "int8", 16), plan_for(LINGBOT_1_3B, "bf16", 8)
    assert large.device_peak <= 15 * GIB and large.ram_peak <= 48 * GIB and small.device_peak <= 7 * GIB
    roomy = plan_for(LINGBOT_14B, "bf16", 80)
    assert roomy.placement.streamed_layers == 0 and roomy.weights_on_device == roomy.weights.size


@given(st.floats(1, 100), st.floats(1, 128), st.integers(0, 4))
def test_a_plan_stays_within_the_memory_given_or_says_what_to_change(card, ram, blocks):
    memory = Memory(int(card * GIB), int(ram * GIB))
    try:
        plan = make_plan(LINGBOT_14B, torch.bfloat16, Demand(blocks=blocks), Weights(18 * GIB, "int8"), memory)
    except MemoryError as error:
        assert "GiB is free" in str(error) and "lower megapixels" in str(error)
    else:
        assert plan.device_peak <= memory.device and plan.streamed < memory.ram > plan.placement.pinned_bytes


def test_8_bit_keys_are_offered_when_they_would_fit():
    arguments = (LINGBOT_14B, torch.bfloat16, Demand(), Weights(18 * GIB, "int8"), Memory(14 * GIB, 12 * GIB))
    with pytest.raises(MemoryError, match=r"of RAM, where 12\.0 GiB is free.*kv_cache\) to 8-bit"):
        make_plan(*arguments)
    assert "8-bit, lossy" in str(make_plan(*arguments, packed=True))


def large_plan(ram, pinning, weights, demand=Demand()):  # noqa: B008 (frozen)
    return make_plan(LINGBOT_14B, torch.bfloat16, demand, weights, Memory(23 * GIB, int(ram * GIB), True, pinning))


@given(st.floats(53, 160))  # from where the job leaves room for one latent of history
def test_the_hosts_copy_of_the_weights_and_the_history_share_the_ram_that_is_left(ram):
    weights, demand = Weights(35 * GIB, "bf16", mapped=False, is_read=False), Demand(retrieved=4, archived=60)
    plan, unpinned = (large_plan(ram, pinning, weights, demand) for pinning in ("copy", "none"))
    assert plan.ram_needed == unpinned.ram_needed, "the host copies only into free RAM, so that refuses no job"
    assert plan.pinned_copy == min(weights.size, int(ram * GIB) - plan.ram_needed)
    assert plan.ram_peak == plan.ram_needed + plan.pinned_copy + plan.archive - plan.spilled <= ram * GIB
    assert plan.spilled > unpinned.spilled


def test_mapped_weights_that_the_host_locks_in_ram_must_fit_it():
    weights = Weights(35 * GIB, "bf16", is_read=False)
    assert large_plan(20, "none", weights).ram_needed == large_plan(20, "copy", weights).ram_needed
    with pytest.raises(MemoryError, match=r"of RAM.*--disable-pinned-memory"):
        large_plan(20, "in place", weights)
    assert large_plan(20, "in place", dataclasses.replace(weights, is_read=True)).ram_needed < 20 * GIB


def test_streamed_layers_take_their_ram_before_the_host_can_fill_it():
    process = psutil.Process()
    before = process.memory_info().rss
    store = Store(LINGBOT_1_3B, {"keys": Region(6000)}, torch.bfloat16, torch.device("cpu"), Placement(4))
    with contextlib.closing(store):
        assert process.memory_info().rss - before > 0.9 * 4 * store.homes[0]["keys"].nbytes
