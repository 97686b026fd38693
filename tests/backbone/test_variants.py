"""Checkpoints with the right tensors that cannot work, and good ones that only look like them."""

import json
import shutil

import gguf
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file

from benchmarks.golden import OURS
from wiw_core.backbone.checkpoint import load_model, open_checkpoint
from wiw_core.backbone.convert import convert
from wiw_core.backbone.variants import require_causal_fast

SMALL, LARGE = OURS / "tiny-1.3b-layout", OURS / "tiny-14b-layout"
GOOD = "lingbot-world-v2-14b-causal-fast"
SHARD = "model-00001-of-00008.safetensors"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (f"lingbot-world-v2-14b-causal-pretrain/transformers/{SHARD}", "pretrain"),
        (f"{GOOD}/transformer_causal/{SHARD}", "pretrain"),
        ("LingBot_World_V2_14B_Causal_Pretrain-Q4_K_M.gguf", "pretrain"),
        ("lingbot-world-v2-14b-causal-pretrain_int8.safetensors", "pretrain"),
        (f"lingbot-world-v2-14b-bid/{SHARD}", "bidirectional"),
        (f"copy/high_noise_model/{SHARD}", "bidirectional"),
        (f"{GOOD}/lingbot-world-v2-14b-bid_bf16.safetensors", "bidirectional"),
        (f"hub/models--robbyant--lingbot-world-v2-14b-bid/snapshots/5c33dd/transformers/{SHARD}", "bidirectional"),
        (f"lingbot-world-base-cam/lingbot_world_fast/{SHARD}", "version 1"),
        (f"lingbot-world-base-act-preview/{SHARD}", "version 1"),
        (f"LingBot-World-Fast-Diffusers/transformer/{SHARD}", "version 1"),
        ("LingBotWorldFast_fp8.safetensors", "version 1"),
        ("lingbot-world-v1.safetensors", "version 1"),
    ],
)
def test_a_name_that_shows_another_variant_is_refused(tmp_path, name, message):
    with pytest.raises(ValueError, match=f"is [^,]*{message}.*going by.*causal-fast"):
        require_causal_fast(tmp_path / name, [tmp_path / name])


@pytest.mark.parametrize(
    "name",
    [
        f"pretrained_models/lingbot/{SHARD}",
        f"pretrain/v1/{SHARD}",
        f"lingbot-pretrained/{SHARD}",
        f"causal-pretrain vs lingbot v1/mine/{SHARD}",
        f"client bid/forbidden/{SHARD}",
        f"lingbot-world/{SHARD}",
        f"lingbot-world-v2-fast/{SHARD}",
        f"lingbot-world-fast-v2/{SHARD}",
        f"{GOOD}-v1/transformers/{SHARD}",
        f"lingbot-world-base-cam/{GOOD}/transformers/{SHARD}",
        "lingbot-world-fast/LingBot-World-14B-causal-fast_merged-Q4_K_M.gguf",
        "lingbot-world-fast/ComfyUI/models/diffusion_models/LingBot-World-14B-Q8_0.gguf",
    ],
)
def test_a_good_checkpoint_loads_from_an_innocent_folder(tmp_path, name):
    assert require_causal_fast(tmp_path / name, [tmp_path / name]) == ("causal-fast" in name)


@given(st.lists(st.sampled_from(["lingbot-world-fast", "14b-bid", "causal-pretrain", "models", "v1"]), max_size=6))
def test_the_released_name_loads_below_any_folders(folders):
    file = OURS.joinpath(*folders, GOOD, "transformers", SHARD)
    assert require_causal_fast(file, [file])


def test_a_link_does_not_hide_the_name(tmp_path):
    folder = shutil.copytree(SMALL, tmp_path / "lingbot-world-fast")
    (tmp_path / "mine").symlink_to(folder)
    with pytest.raises(ValueError, match="version 1"):
        load_model(tmp_path / "mine")


def test_a_repository_of_two_experts_is_named_for_what_it_is(tmp_path):
    shutil.copytree(SMALL, tmp_path / "lingbot-world-v2-14b-bid" / "low_noise_model")
    with pytest.raises(ValueError, match="bidirectional"):
        open_checkpoint(tmp_path / "lingbot-world-v2-14b-bid")


@pytest.mark.parametrize("place", ["config.json", "transformers/config.json"])
@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"_class_name": "WanModelCausal"}, "pretrain"),
        ({"_class_name": "WanModel"}, "bidirectional"),
        ({"_class_name": "WanModelFast", "control_type": "cam"}, "version 1"),
        ({"_name_or_path": "robbyant/lingbot-world-fast"}, "version 1"),
    ],
)
def test_a_config_decides_where_no_name_does(tmp_path, place, setting, message):
    folder = shutil.copytree(LARGE, tmp_path / "mine")
    (folder / place).write_text(json.dumps({"num_heads": 2, **setting}))
    with pytest.raises(ValueError, match=rf"{message}.*config\.json"):
        open_checkpoint(folder)
    convert(open_checkpoint(folder.rename(tmp_path / GOOD)), tmp_path / "lingbot-world-fast" / "a.safetensors", "bf16")
    assert open_checkpoint(tmp_path / "lingbot-world-fast" / "a.safetensors").named_causal_fast


def test_metadata_shows_a_renamed_file_and_a_stray_config_does_not_count(tmp_path):
    weights = dict(open_checkpoint(SMALL).tensors())
    save_file(weights, tmp_path / "good.safetensors")
    (tmp_path / "config.json").write_text('{"_class_name": "WanModel"}')
    assert open_checkpoint(tmp_path / "good.safetensors").config.layers

    save_file(weights, tmp_path / "a.safetensors", {"modelspec.title": "LingBot-World v2 14B causal-pretrain"})
    writer = gguf.GGUFWriter(tmp_path / "a.gguf", "wan")
    writer.add_name("lingbot-world-v2-14b-causal-pretrain")
    for name, tensor in weights.items():
        writer.add_tensor(name, (tensor[:, :, 0] if tensor.ndim == 5 else tensor).float().numpy())
    for step in (writer.write_header_to_file, writer.write_kv_data_to_file, writer.write_tensors_to_file, writer.close):
        step()
    for name in ("a.safetensors", "a.gguf"):
        with pytest.raises(ValueError, match=r"pretrain.*metadata"):
            open_checkpoint(tmp_path / name)
