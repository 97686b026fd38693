"""What we assume about the host's internals, checked against the host."""

from types import SimpleNamespace

import psutil
import pytest
import torch
from safetensors.torch import load_file, save_file

from benchmarks import golden, gpu
from support.progress import Recorder
from tools.environment import ROOT
from wiw_core.backbone.checkpoint import open_checkpoint, random_model
from wiw_core.backbone.config import Config
from wiw_core.backbone.convert import convert
from wiw_core.memory.plan import Memory


@pytest.fixture(scope="module")
def vae(pack, server):
    import comfy.sd

    return comfy.sd.VAE(sd=load_file(server.base / "models/vae/wan_2.1_vae.safetensors"), dtype=torch.float32)


@pytest.mark.parametrize("frames", [1, 5, 13, 29])
@torch.inference_mode()
def test_the_vae_stream_equals_one_pass(pack, vae, frames):
    from comfy.latent_formats import Wan21

    clip, codec = torch.rand(frames, 32, 48, 3), pack.nodes.host.Codec(vae, (48, 32))
    raw = vae.encode(clip)
    latents = codec.encode(clip.split(3))
    torch.testing.assert_close(latents, Wan21().process_in(raw)[0], atol=1e-4, rtol=0)
    torch.testing.assert_close(torch.cat(list(codec.decoder()(latents))), vae.decode(raw)[0], atol=1e-4, rtol=0)


@pytest.mark.parametrize("groups", [(4, 4, 4), (1,) * 7, (2, 1, 3, 1)])
@torch.inference_mode()
def test_the_vae_goes_on_from_call_to_call_however_the_latents_are_grouped(pack, vae, groups):
    from comfy.latent_formats import Wan21

    clip, codec = torch.rand(4 * sum(groups) - 3, 32, 48, 3), pack.nodes.host.Codec(vae, (48, 32))
    lengths = [4 * count - 3 * (number == 0) for number, count in enumerate(groups)]
    encode, decode = codec.encoder(), codec.decoder()
    latents = [encode([part]) for part in clip.split(lengths)]
    frames = [torch.cat(list(decode(part))) for part in latents]
    assert [part.shape[1] for part in latents] == list(groups) and [len(part) for part in frames] == lengths
    raw = vae.encode(clip)
    torch.testing.assert_close(torch.cat(latents, dim=1), Wan21().process_in(raw)[0], atol=1e-4, rtol=0)
    torch.testing.assert_close(torch.cat(frames), vae.decode(raw)[0], atol=1e-4, rtol=0)
    with pytest.raises(ValueError, match="2 are left over"):
        encode([clip[:6]])


@torch.inference_mode()
def test_the_short_image_condition_equals_encoding_every_grey_frame(pack, vae):
    image, codec = torch.rand(16, 16, 3), pack.nodes.host.Codec(vae, (16, 16))
    whole = codec.encode([image[None], torch.full((4 * 35, 16, 16, 3), 0.5)])
    condition = pack.wiw_core.backbone.conditioning.image_condition(image, 36, codec.encode)
    torch.testing.assert_close(condition[4:], whole, atol=1e-6, rtol=0)


def test_the_registry_reads_our_metadata(pack):
    from comfy_config.config_parser import extract_node_configuration

    found = extract_node_configuration(str(ROOT))
    assert found.tool_comfy.publisher_id and found.project.supported_comfyui_version == ">=0.30.0"
    assert found.project.supported_accelerators and f"## {found.project.version}\n" in (
        ROOT / "CHANGELOG.md"
    ).read_text("utf-8")


def load(model):
    import comfy.model_management

    model.model.read_weights(Recorder())
    comfy.model_management.load_models_gpu([model])


def generate_golden(pack, model, run="warp_ewa_cgar"):
    tensors, settings = golden.load("08_rollout_wiw", golden.OURS)
    load(model)
    job = golden.wiw_job(tensors, settings, run)
    chunks = pack.wiw_core.sampling.rollout.rollout(model.model.diffusion_model, job, tensors["y"], model.load_device)
    return torch.cat(list(chunks), dim=1), tensors[f"latents.{run}"], settings


def test_the_hosts_layers_give_the_golden_and_a_lora_changes_it(pack):
    import comfy.sd

    model = pack.nodes.host.load_lingbot(golden.OURS / "tiny-14b-layout")
    before, expected, settings = generate_golden(pack, model)
    if model.model.get_dtype() == torch.float32:
        golden.assert_matches(before, expected, settings)
    assert (before - expected).norm() / expected.norm() < 2e-2

    layer = "diffusion_model.blocks.0.self_attn.v"
    lora = {f"{layer}.lora_down.weight": torch.randn(4, 64), f"{layer}.lora_up.weight": 0.1 * torch.randn(64, 4)}
    patched, _ = comfy.sd.load_lora_for_models(model, None, lora, 1.0, 0.0)
    assert (generate_golden(pack, patched)[0] - before).abs().max() > 0.1
    assert torch.equal(generate_golden(pack, model)[0], before)


def test_both_kinds_of_geometry_give_the_lens_in_shares_of_the_frame(pack):
    depth, w2c = torch.ones(2, 48, 84), torch.eye(4)[:3].repeat(1, 2, 1, 1)
    w2c[0, 1, 0, 3] = -1
    network_lens = torch.tensor([[126.0, 0, 70], [0, 126, 42], [0, 0, 1]]).expand(1, 2, 3, 3)
    da3 = pack.nodes.host.read_geometry({"depth": depth, "extrinsics": w2c, "intrinsics": network_lens})
    assert da3.intrinsics[0].tolist() == pytest.approx([0.9, 1.5, 0.5, 0.5]) and da3.c2w[1, 0, 3] == 1
    unposed = {
        "depth": depth,
        "extrinsics": torch.eye(4).expand(1, 2, 4, 4),
        "intrinsics": torch.eye(3).expand(1, 2, 3, 3),
    }
    assert pack.nodes.host.read_geometry(unposed).intrinsics is None
    fractions = torch.tensor([[0.9, 0, 0.5], [0, 1.5, 0.5], [0, 0, 1]]).expand(2, 3, 3)
    moge = pack.nodes.host.read_geometry({"depth": depth, "intrinsics": fractions, "mask": depth > 0})
    assert moge.intrinsics[0].tolist() == pytest.approx([0.9, 1.5, 0.5, 0.5]) and moge.c2w is None


@pytest.mark.parametrize("name", ["../secret", "a/../../b", "/etc/x", "C:\\x", "..\\x", "\\\\share\\x", "", ".. /x"])
def test_names_cannot_leave_the_input_folder(pack, name):
    with pytest.raises(ValueError, match="inside ComfyUI's input folder"):
        pack.nodes.host.input_path(name)


@pytest.mark.parametrize(("precision", "error"), [("int8", 0.03), ("fp8", 0.15)])
def test_8_bit_weights_are_the_same_converted_on_load_or_from_a_file(pack, tmp_path, precision, error):
    import comfy.sd

    source = golden.OURS / "tiny-14b-layout"
    convert(open_checkpoint(source), tmp_path / "small.safetensors", precision)
    models = (
        pack.nodes.host.load_lingbot(source, precision),
        pack.nodes.host.load_lingbot(tmp_path / "small.safetensors"),
    )
    assert all(tensor.is_meta for model in models for tensor in model.model.parameters())
    layer = "diffusion_model.blocks.0.ffn.0"
    lora = {f"{layer}.lora_down.weight": torch.randn(4, 64), f"{layer}.lora_up.weight": 0.1 * torch.randn(144, 4)}
    patched = comfy.sd.load_lora_for_models(models[0], None, lora, 1.0, 0.0)[0]
    (on_load, expected, _), (from_file, *_) = (generate_golden(pack, model) for model in models)
    assert torch.equal(on_load, from_file) and 0 < (on_load - expected).norm() / expected.norm() < error
    assert models[0].model.diffusion_model.blocks[0].ffn[0].weight._qdata.element_size() == 1
    assert (generate_golden(pack, patched)[0] - on_load).abs().max() > 0.1


@pytest.mark.parametrize("with_lora", [False, True], ids=["plain", "lora"])
@pytest.mark.parametrize("from_file", [False, True], ids=["on load", "from a file"])
@torch.inference_mode()
def test_int8_rounds_only_the_weights_so_outlier_channels_cost_nothing(pack, tmp_path, from_file, with_lora):
    import comfy.sd

    source, name = golden.OURS / "tiny-14b-layout", "blocks.0.ffn.0"
    exact = {key: tensor.float() for key, tensor in open_checkpoint(source).tensors() if key.startswith(name)}
    weight, bias = exact[f"{name}.weight"], exact[f"{name}.bias"]
    if from_file:
        convert(open_checkpoint(source), source := tmp_path / "small.safetensors", "int8")
    model = pack.nodes.host.load_lingbot(source, "int8")
    if with_lora:
        up, down = 0.03 * torch.randn(len(weight), 4), torch.randn(4, weight.shape[1])
        lora = {f"diffusion_model.{name}.lora_up.weight": up, f"diffusion_model.{name}.lora_down.weight": down}
        model, weight = comfy.sd.load_lora_for_models(model, None, lora, 1.0, 0.0)[0], weight + up @ down
    load(model)
    layer, dtype = model.model.diffusion_model.get_submodule(name), model.model.get_dtype()

    def run(x):
        return layer(x.to(model.load_device, dtype)).float().cpu()

    # Channel 0 is a thousand times the others, so rounding a token to int8 would leave nothing of them.
    ordinary, outlier = torch.randn(2, 32, weight.shape[1]).unbind()
    ordinary[:, 0], outlier[:, 1:], outlier[:, 0] = 0, 0, 1000
    run(ordinary)  # the host stores a LoRA's rounded result at a layer's first use
    stored = (run(4096 * torch.eye(weight.shape[1])) - bias).T / 4096
    assert (stored - weight).norm() / weight.norm() < 0.015
    small = stored[:, 0].abs() < stored[:, 0].abs().quantile(0.15)  # outputs that the outlier does not drown in bf16
    expected = ((ordinary + outlier) @ stored.T + bias)[:, small]
    error = (run(ordinary + outlier)[:, small] - expected).norm() / expected.norm()
    assert error < max(torch.finfo(dtype).eps, 1e-5)


@torch.inference_mode()
def test_the_hosts_pinned_copies_count_as_free_ram_and_are_given_back(pack, monkeypatch, tmp_path):
    import comfy.model_management

    host, config = pack.nodes.host, Config(width=128, ffn_width=256, layers=1, heads=1)
    save_file(random_model(config).state_dict(), tmp_path / "model.safetensors")
    comfy.model_management.unload_all_models()
    other, ours = models = [host.load_lingbot(tmp_path / "model.safetensors") for _ in range(2)]
    for model in models:
        load(model)
        x = torch.ones(1, config.width, dtype=model.model.get_dtype(), device=model.load_device)
        model.model.diffusion_model.blocks[0].ffn(x)
    pinned = ours.loaded_ram_size()
    assert pinned == other.loaded_ram_size() and bool(pinned) == ours.is_dynamic()

    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=2**30, total=2**34))
    assert host.memory.free_memory(ours.load_device).ram == 2**30 + 2 * pinned
    for needed, left in ((0, (pinned, pinned)), (pinned, (0, pinned)), (pinned, (0, 0))):
        host.memory.reclaim_ram(2**30 + needed, ours)
        assert (other.loaded_ram_size(), ours.loaded_ram_size()) == left


def test_auto_precision_is_8_bit_only_where_bf16_does_not_fit_and_says_so(pack, monkeypatch):
    def label():
        return pack.nodes.host.load_lingbot(golden.OURS / "tiny-14b-layout").model.weights.label

    assert label() == "bf16"
    monkeypatch.setattr(pack.nodes.host.model, "installed_memory", lambda device: Memory(None, 2**20))
    assert label() == "int8, because bf16 does not fit this machine"


@pytest.mark.slow
def test_the_gpu_benchmark_runs_on_small_models(pack):
    tiny = Config(width=32, ffn_width=32, layers=1, heads=1, text_width=16)
    rows = dict(gpu.measure(gpu.Rig(pack.nodes.host.device(), pack, tiny, tiny, (64, 32), 4, 1)))
    assert not [name for name in rows if name.startswith("failed")] and gpu.NOT_MEASURED not in rows.values()
    assert any("speed-up" in name for name in rows) and any("fp8" in name for name in rows)


def test_the_3d_viewers_front_view_is_the_source_and_its_side_view_an_orbit(pack):
    core = pack.wiw_core
    scene = core.Scene(
        torch.rand(1, 48, 64, 3),
        torch.full((1, 48, 64), 4.0),
        core.Camera(torch.eye(4)[None], torch.tensor([[60.0, 60, 32, 24]]), (64, 48)),
    )
    for position, expected in (({"x": 1, "y": 2, "z": 13}, [0, 0, 0]), ({"x": 11, "y": 2, "z": 3}, [4, 0, 4])):
        view = {"position": position, "target": {"x": 1, "y": 2, "z": 3}}
        camera = pack.nodes.CameraFromViewer.execute(scene, view, 0)[0]
        assert camera.c2w[0, :3, 3].tolist() == pytest.approx(expected, abs=1e-4)
