import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from support import oracle
from wiw_core.memory.regions import KEY_ALIGNMENT, Demand, evidence_region, regions
from wiw_core.sampling import kernels
from wiw_core.sampling.attention import KeyBlock, Keys, Routes, attend, select

HEADS, SIZE = 2, 32


def draw(count, device="cpu"):
    return torch.randn(count, HEADS, SIZE).to(device)


def as_block(k, v, support, strength):
    selection = select(support.cpu(), k.device, k.dtype)
    return KeyBlock(selection.split(k[selection.tokens], v[selection.tokens]), strength)


def check_against_oracle(strengths, routed, device="cpu", loudness=1.0):
    q, k, v = draw(37, device), draw(50, device), draw(50, device)
    blocks = [
        (loudness * draw(40, device), draw(40, device), (torch.rand(40) * 2 - 0.5).clamp(0, 1).to(device), strength)
        for strength in strengths
    ]
    routes = dense = None
    if routed:
        queries, weight = torch.arange(0, 37, 3, device=device), 3 * torch.rand(13).to(device)
        routes = Routes(queries, Keys(draw(13, device), draw(13, device), weight.log()))
        dense = (*routes.keys[:2], torch.zeros(37, 13).to(device).index_put_((queries, queries // 3), weight))
    out = attend(q, [Keys(k[:20], v[:20]), Keys(k[20:], v[20:])], [as_block(*each) for each in blocks], routes)
    with torch.device(device):
        torch.testing.assert_close(out.double(), oracle.attention(q, (k, v), blocks, dense), atol=2e-4, rtol=0)


@given(st.lists(st.sampled_from([0.0, 0.5, 2.0]), max_size=4), st.booleans())
def test_any_number_of_blocks_follows_the_equations(strengths, routed):
    check_against_oracle(strengths, routed)


def test_the_native_answer_survives_evidence_that_takes_all_the_mass(device):
    check_against_oracle([0.5, 1.0], True, device, loudness=30)


def test_a_block_with_no_support_takes_no_weight(device):
    q, native = draw(9, device), [Keys(draw(20, device), draw(20, device))]
    empty = as_block(draw(30, device), draw(30, device), torch.zeros(30), 0.5)
    assert torch.equal(attend(q, native, [empty]), attend(q, native))


@given(st.integers(1, 7000), st.floats(0, 1), st.floats(0, 1))
def test_a_selection_carries_each_tokens_weight_once(count, full, none):
    chance = torch.rand(count)
    support = torch.where(chance < none, 0, torch.where(chance > 1 - full, 1, 0.375))
    tokens, bias = select(support, torch.device("cpu"), torch.float32)
    weights = torch.cat((torch.ones(len(tokens) - len(bias)), bias.exp()))
    torch.testing.assert_close(torch.zeros(count).index_add_(0, tokens, weights), support)
    assert (
        len(bias) % KEY_ALIGNMENT == 0 and len(tokens) <= regions(Demand(tokens=count), False)[evidence_region(0)].rows
    )


def test_a_padded_log_sum_exp_is_cut():
    def padded(*arguments):
        out, lse = kernels.cpu_kernel(*arguments)
        return out, torch.nn.functional.pad(lse, (0, 19), value=torch.inf)

    assert kernels._is_right(padded, torch.empty(SIZE), biased=True, lossy=False)


def _absent(*_):
    raise RuntimeError("not built for this platform")


def _ignores_bias(q, k, v, bias):
    return kernels.cpu_kernel(q, k, v, None)


def _base_two(*arguments):
    out, lse = kernels.cpu_kernel(*arguments)
    return out, lse * 1.4427


@pytest.mark.parametrize("kernel", [_absent, _ignores_bias, _base_two])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_missing_or_wrong_kernel_is_not_used(kernel, dtype):
    assert not kernels._is_right(kernel, torch.empty(SIZE, dtype=dtype), biased=True, lossy=False)
