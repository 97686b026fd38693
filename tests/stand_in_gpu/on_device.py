"""Checks of the stand-in itself, and of code against its limits. test_ordinary_tests.py runs them on it."""

import pytest
import torch
import torch.nn.functional as F

from tools.stand_in_gpu import limits
from tools.stand_in_gpu.device import DeviceTensor
from wiw_core.images import resize
from wiw_core.render.view import render_device
from wiw_core.sampling.kernels import has_kernel

REFUSED_BY_CUDA = {
    "mixed devices": (lambda x: x + torch.ones(4), "same device"),
    "writing to the CPU": (lambda x: torch.zeros(()).add_(x[0]), "same device"),
    "indexing the CPU": (lambda x: torch.ones(4)[x.long()], "same device"),
    "weights on the CPU": (lambda x: F.linear(x, torch.ones(2, 4)), "same device"),
    "numpy": (lambda x: x.numpy(), "Tensor.cpu"),
    "integer products": (lambda x: x.long()[None] @ x.long()[:, None], "not implemented"),
    "shrinking": (lambda x: F.interpolate(x.new_ones(1, 1, 50, 50), 1, mode="bicubic", antialias=True), "shared"),
}


@pytest.mark.parametrize("case", REFUSED_BY_CUDA)
@pytest.mark.parametrize("inference", [False, True])
def test_it_refuses_what_cuda_refuses(device, case, inference):
    call, message = REFUSED_BY_CUDA[case]
    with torch.inference_mode(inference):
        call(torch.ones(4))
        with pytest.raises((RuntimeError, TypeError), match=message):
            call(torch.ones(4, device=device))


@pytest.mark.parametrize("inference", [False, True])
def test_views_share_memory_and_copies_do_not(device, inference):
    with torch.inference_mode(inference):
        source = torch.zeros(2, 2)
        moved = source.to(device)
        moved[0].add_(torch.tensor(1.0))
        moved.cpu().add_(5)
        assert moved.unsqueeze_(0).shape == (1, 2, 2) and moved.device == device
        assert moved.tolist() == [[[1, 1], [0, 0]]] and not source.any()


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
@pytest.mark.parametrize(("old", "new"), [((2560, 1440), (52, 29)), ((7680, 64), (40, 32)), ((64, 4320), (64, 1))])
def test_any_shrink_works_and_equals_the_cpus(device, old, new, dtype):
    images = torch.randint(256, (1, *old[::-1], 3), dtype=torch.uint8)
    images = images if dtype == torch.uint8 else images / 255
    small = resize(images.to(device), new)
    assert small.device == device and torch.equal(small.cpu(), resize(images, new))


def test_apples_device_renders_on_the_cpu_and_cannot_sample(device, monkeypatch):
    assert render_device(device) == device and has_kernel(device, torch.bfloat16, 128)
    monkeypatch.setattr(DeviceTensor, "limits", limits.apple)
    assert render_device(device).type == "cpu" and not has_kernel(device, torch.bfloat16, 128)
