"""Estimate Depth runs the host's network in slices."""

import functools
import importlib
from types import SimpleNamespace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from support.progress import Recorder


class Largest(TorchDispatchMode):
    """The most elements in any tensor that is computed."""

    elements = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor) and not operator.is_view:
            self.elements = max(self.elements, result.numel())
        return result


@pytest.fixture(scope="module")
def slices(pack):
    return importlib.import_module(f"{pack.__name__}.nodes.host.depth_slices")


@pytest.fixture(scope="module")
def network(pack):
    """The host's class, cut to a width of 32."""
    from comfy.ldm.depth_anything_3 import model
    from comfy.ops import disable_weight_init

    tiny = {"hidden_size": 32, "num_hidden_layers": 4, "num_attention_heads": 2, "use_swiglu_ffn": False}
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(model._BACKBONE_PRESETS, "tiny", tiny)
        patch.setattr("comfy.memory_management.aimdo_enabled", False)
        built = model.DepthAnything3Net(
            *("tiny", (0, 1, 2, 3), 2, 2, 2, True, "dualdpt", 64, 2, 16, (16,) * 4),
            has_cam_dec=True,
            operations=disable_weight_init,
        )
    generator = torch.Generator().manual_seed(0)
    for name, weight in built.requires_grad_(False).named_parameters():
        is_gain = weight.ndim == 1 and not name.endswith("bias")
        weight.normal_(
            float(is_gain), 0.7 * weight[0].numel() ** -0.5 if weight.ndim > 1 else 0.02, generator=generator
        )
    built.cam_dec.fc_fov[0].weight *= 0.1  # a lens of about 60°: near 0° the focal length magnifies any rounding
    built.cam_dec.fc_fov[0].bias += 1
    return built


@pytest.mark.parametrize("size", [(70, 126), (126, 70), (98, 98)])
def test_the_result_is_the_hosts_and_no_tensor_is_as_large_as_its_scores_or_its_head(
    slices, network, size, monkeypatch
):
    monkeypatch.setattr(slices, "CPU_QUERIES", 500)
    frames, done = torch.randn(1, 24, 3, *size), Recorder()
    expected = network(frames, ref_view_strategy="middle")
    with slices.sliced(network, done, 1), Largest() as largest:
        found = network(frames, ref_view_strategy="middle")
    torch.testing.assert_close(found, expected)
    assert largest.elements <= frames.numel()  # the host's scores are 3.8 times that, and its head's maps 10 times
    assert sum(done.units) == pytest.approx(1) and len(done.units) > 24 + 4


@pytest.mark.parametrize("split_heads", [False, True])
def test_a_device_whose_kernel_builds_scores_gets_few_queries_at_a_time(slices, split_heads):
    from comfy.ldm.modules.attention import attention_basic

    q = torch.empty((1, 12, 41504, 64) if split_heads else (32, 1297, 768), device="meta")
    with Largest() as largest:
        out = slices._attention(attention_basic, Recorder(), 1, q, q, q, 12, skip_reshape=split_heads)
    assert out.shape == (len(q), q.shape[-2], 768) and largest.elements <= slices.MAX_SCORES


def test_the_node_shows_progress_and_hears_cancel_inside_a_window_and_leaves_no_patch(pack, network, monkeypatch):
    import comfy.model_management as management
    from comfy_extras.nodes_depth_anything_3 import DA3Inference

    host, steps = pack.nodes.host, Recorder()
    nodes = SimpleNamespace(NODE_CLASS_MAPPINGS={"DA3Inference": DA3Inference})
    monkeypatch.setattr(host.depth, "sys", SimpleNamespace(modules={"nodes": nodes}))
    monkeypatch.setattr(host.depth, "read_geometry", lambda found: host.depth.Geometry(found["depth"]))
    monkeypatch.setattr(management, "load_model_gpu", lambda model: None)
    monkeypatch.setattr(management, "get_torch_device", lambda: torch.device("cpu"))
    model, footage = (
        SimpleNamespace(model=SimpleNamespace(diffusion_model=network)),
        host.to_footage(torch.rand(4, 32, 64, 3)),
    )
    estimate = functools.partial(host.estimate_geometry, model, footage, range(4), 140)
    estimate(steps)
    assert sum(steps.units) == pytest.approx(host.WINDOW_STEPS) and max(steps.units) <= 20

    management.interrupt_current_processing()
    with pytest.raises(management.InterruptProcessingException):
        estimate(host.Progress())
    assert not any("forward" in vars(module) for module in network.modules())
