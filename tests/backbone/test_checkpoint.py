import json
import shutil

import pytest
import torch
from safetensors.torch import save_file

from benchmarks.golden import OURS
from wiw_core.backbone.checkpoint import load_model, open_checkpoint
from wiw_core.backbone.conditioning import fold_padding, require_prompt
from wiw_core.backbone.files import find_checkpoints

SMALL, LARGE = OURS / "tiny-1.3b-layout", OURS / "tiny-14b-layout"


@pytest.fixture
def weights():
    return dict(open_checkpoint(SMALL).tensors())


def same(model, weights):
    state = model.state_dict()
    return state.keys() == weights.keys() and all(torch.equal(state[name], weights[name]) for name in state)


@pytest.mark.parametrize("prefix", ["", "model.diffusion_model."])
def test_one_file_loads_like_the_folder(tmp_path, weights, prefix):
    save_file({prefix + name: tensor for name, tensor in weights.items()}, tmp_path / "мой model.safetensors")
    assert same(load_model(tmp_path / "мой model.safetensors"), weights)


def test_any_shard_stands_for_its_folder(weights):
    assert same(load_model(SMALL / "model-00003-of-00006.safetensors"), weights)


def test_heads_come_from_the_config_or_the_width():
    assert open_checkpoint(LARGE).config.heads == 2
    assert open_checkpoint(SMALL).config.heads == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda w: w.pop("blocks.0.norm3.bias"), "missing tensors: blocks.0.norm3.bias"),
        (lambda w: w.update({"img_emb.weight": torch.ones(2)}), "extra tensor.*img_emb.weight"),
        (lambda w: w.update({"head.head.bias": torch.ones(3)}), r"head.head.bias is \[3\], not \[64\]"),
        (lambda w: [w.pop(name) for name in list(w) if "cam" in name or "c2ws" in name], "plain Wan checkpoint"),
        (lambda w: (w.clear(), w.update(other=torch.ones(1))), "not a LingBot-World transformer"),
    ],
)
def test_wrong_tensors_name_the_file_and_the_cause(tmp_path, weights, change, message):
    change(weights)
    save_file(weights, tmp_path / "wrong.safetensors")
    with pytest.raises(ValueError, match=f"wrong.safetensors.*{message}"):
        open_checkpoint(tmp_path / "wrong.safetensors")


@pytest.mark.parametrize("with_index", [True, False])
def test_an_unfinished_download_names_the_shard(tmp_path, with_index):
    folder = shutil.copytree(SMALL, tmp_path / "model")
    if not with_index:
        (folder / "model.safetensors.index.json").unlink()
    shard = folder / "model-00002-of-00006.safetensors"
    shard.write_bytes(shard.read_bytes()[:-100])
    with pytest.raises(ValueError, match=r"00002-of-00006.safetensors is cut short"):
        open_checkpoint(folder)
    shard.unlink()
    with pytest.raises(ValueError, match=r"00002-of-00006.safetensors is missing"):
        open_checkpoint(folder)


def test_a_config_saved_on_windows_is_read(tmp_path):
    folder = shutil.copytree(LARGE, tmp_path / "model")
    (folder / "transformers/config.json").write_text(json.dumps({"num_heads": 4, "new": 1}), encoding="utf-8-sig")
    assert open_checkpoint(folder).config.heads == 4


def test_pickles_are_never_opened(tmp_path):
    torch.save({}, tmp_path / "model.pth")
    with pytest.raises(ValueError, match="Pickled"):
        open_checkpoint(tmp_path / "model.pth")


def test_sharded_folders_are_listed_once():
    assert [path for path in find_checkpoints(OURS) if path.is_dir()] == [SMALL, LARGE]
    assert not any("-of-" in path.name for path in find_checkpoints(OURS))


@pytest.mark.parametrize("tokens", [1, 14, 15, 100, 495, 510, 511, 512])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_folded_padding_keeps_the_weight_of_512_rows(tokens, dtype):
    text = torch.nn.functional.pad(torch.randn(tokens, 8), (0, 0, 0, 512 - tokens))
    rows, bias = fold_padding(text, dtype)
    assert torch.equal(rows[:tokens], text[:tokens].to(dtype))
    assert not rows[tokens:].any() and not bias[:tokens].any()
    assert bias.double().exp().sum() == pytest.approx(512, rel=1e-3)


def test_prompts_that_the_model_cannot_read_are_refused():
    with pytest.raises(ValueError, match="600 tokens"):
        require_prompt(torch.ones(600, 4096), 4096)
    with pytest.raises(ValueError, match="another text encoder"):
        require_prompt(torch.ones(77, 768), 4096)
