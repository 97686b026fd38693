import pytest
import torch

from benchmarks import golden
from wiw_core.backbone.checkpoint import load_model
from wiw_core.backbone.config import LINGBOT_1_3B, LINGBOT_14B
from wiw_core.backbone.passes import CameraTokens
from wiw_core.backbone.rope import rope_table
from wiw_core.backbone.transformer import Transformer
from wiw_core.memory.regions import WINDOW_KV
from wiw_core.memory.store import Placement, Region, Store
from wiw_core.sampling.attention import KeyBlock, Keys, Routes, attend, select
from wiw_core.sampling.passes import CommitPass, DenoisePass


@pytest.mark.parametrize(
    ("config", "tensors", "parameters"), [(LINGBOT_14B, 1421, 18_544_332_864), (LINGBOT_1_3B, 1071, 1_709_502_016)]
)
def test_released_sizes(config, tensors, parameters):
    state = Transformer(config).state_dict()
    assert all(tensor.is_meta for tensor in state.values())
    assert len(state) == tensors
    assert sum(tensor.numel() for tensor in state.values()) == parameters


@pytest.mark.parametrize("name", ["05_forward", "05_forward_1.3b_layout"])
@torch.inference_mode()
def test_forward(name, device):
    tensors, settings = golden.load(name)
    model = load_model(golden.checkpoint(settings), device=device)
    latents, count = tensors["x_a"].shape[1], tensors["x_a"][0].numel() // 4
    store = Store(model.config, {WINDOW_KV: Region(count)}, torch.float32, device, Placement())
    text, (rows, columns) = model.embed_text(tensors["context"], device), (n // 2 for n in tensors["x_a"].shape[2:])

    def inputs(x, timestep, start):
        span = slice(start, start + latents)
        camera = CameraTokens(range(latents), model.embed_camera(tensors["plucker"][:, span].to(device)), cached=False)
        rope = rope_table(torch.arange(span.start, span.stop), rows, columns, model.config.head_size).to(device)
        x = torch.cat((x, tensors["y"][:, span])).to(device)
        return x, model.embed_time(timestep, device), rope, text, camera, False, count if start else 0

    def denoise(*given):
        return DenoisePass(*inputs(*given), blocks=[], links=None, archive=None, retrieved=[], is_first=True)

    flow = model([denoise(tensors["x_a"], settings["t_a"], 0)], store.sweep({}))
    golden.assert_matches(flow, tensors["flow_a"], settings)
    commit = CommitPass(*inputs(tensors["x_a"], 0, 0), [(n, n) for n in range(latents)], archive=None, to_archive=[])
    flow = model([commit, denoise(tensors["x_b"], settings["t_b"], latents)], store.sweep({}))
    golden.assert_matches(flow, tensors["flow_b"], settings)
    if "a.cache_k" in tensors:
        k, v = torch.stack([home[WINDOW_KV] for home in store.homes]).unbind(2)
        golden.assert_matches(k, tensors["a.cache_k"], settings)
        golden.assert_matches(v, tensors["a.cache_v"], settings)


@pytest.mark.parametrize("parts", ["native", "warp", "warp_ewa", "cgar", "warp_cgar", "warp_ewa_cgar"])
def test_attention(parts, device):
    stored, settings = golden.load("07_attention")
    tensors = {name: tensor.to(device) for name, tensor in stored.items()}
    blocks, routes = [], None
    if "warp" in parts:
        selection = select(stored["warp_weights"], device, torch.float32)
        keys = selection.split(tensors["k_warp"][selection.tokens], tensors["v_warp"][selection.tokens])
        blocks.append(KeyBlock(keys, settings["ewa_w"] if "ewa" in parts else 0.0))
    if "cgar" in parts:
        queries = (tensors["links"] >= 0).nonzero()[:, 0]
        rows = tensors["links"][queries]
        log_weight = torch.full((len(rows),), settings["cgar_gamma"], device=device).log()
        routes = Routes(queries, Keys(tensors["k_source"][rows], tensors["v_source"][rows], log_weight))
    out = attend(tensors["q"], [Keys(tensors["k_native"], tensors["v_native"])], blocks, routes)
    golden.assert_matches(out, stored[f"out.{parts}"], settings)
