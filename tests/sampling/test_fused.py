"""The compiled path is used only after it has agreed with the plain one."""

import time

import pytest
import torch
import torch._dynamo

from support.jobs import generate, tiny_job
from wiw_core import fused as module
from wiw_core.sampling import kernels
from wiw_core.sampling.kernels import best_kernel


@pytest.fixture(autouse=True)
def _compile_everything(monkeypatch):
    monkeypatch.setattr(module, "COMPILED_DEVICES", {"cpu", "cuda"})
    monkeypatch.setattr(module, "MIN_COMPILED_ELEMENTS", 0)


def _fails(x):
    raise RuntimeError("no compiler")


@pytest.mark.parametrize(
    ("compiled", "expected"), [(lambda x: x + 1 + 1e-6, 2 + 1e-6), (lambda x: x + 2, 2), (_fails, 2)]
)
def test_only_a_compiled_function_that_agrees_is_used(monkeypatch, compiled, expected):
    monkeypatch.setattr(torch, "compile", lambda *_, **__: compiled)
    assert module.fused(lambda x: x + 1)(torch.ones(1).double()).item() == expected


def test_every_fused_function_is_one_graph(monkeypatch, device):
    """Traced whole, though not built into kernels, which takes minutes on a CPU."""
    if device.type not in module.COMPILED_DEVICES:
        pytest.skip("nothing is compiled for the stand-in GPU")
    job, compile_, traced = tiny_job(1, blocks=2), torch.compile, set()

    def trace(function, **options):
        traced.add(function.__name__)
        if device.type == "cuda":
            return compile_(function, **options, fullgraph=True)
        compile_(function, **options)  # raises if this torch does not know one of our options
        return compile_(function, dynamic=True, fullgraph=True, backend="eager")

    with monkeypatch.context() as patch:
        patch.setattr(module, "COMPILED_DEVICES", set())
        expected = generate(*job, device)
    monkeypatch.setattr(torch, "compile", trace)
    torch.testing.assert_close(generate(*job, device), expected, atol=1e-4, rtol=0)
    assert traced == {"modulated_norm", "rotate", "combine"} and device.type in module.COMPILED_DEVICES


def test_no_clock_chooses_a_kernel_or_the_compiled_path(monkeypatch):
    """A timing could fall the other way after a restart, and the same seed would then give another picture."""
    for clock in ("perf_counter", "monotonic", "time"):
        monkeypatch.setattr(time, clock, lambda: pytest.fail("a clock was read"))
    monkeypatch.setattr(torch, "compile", lambda *_, **__: lambda x: x + 1 + 1e-6)
    monkeypatch.setattr(kernels, "candidates", lambda *_: [_unavailable, _first, kernels.cpu_kernel])
    chosen = best_kernel.__wrapped__(torch.device("cpu"), torch.float32, 64, False)
    result = module.fused(lambda x: x + 1)(torch.ones(1).double()).item()
    monkeypatch.undo()
    assert chosen is _first and result == 2 + 1e-6


def _unavailable(*_):
    raise RuntimeError("no such operator")


def _first(*arguments):
    return kernels.cpu_kernel(*arguments)


def test_sage_attention_that_is_not_there_is_an_error_and_not_a_silent_swap():
    with pytest.raises(ValueError, match="SageAttention"):
        best_kernel(torch.device("cpu"), torch.float32, 64, False, sage=True)
