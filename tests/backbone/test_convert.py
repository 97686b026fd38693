import shutil
import types

import gguf
import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from benchmarks.golden import OURS
from benchmarks.meters import Allocations
from support.progress import Recorder
from wiw_core.backbone.checkpoint import load_model, load_weights, open_checkpoint
from wiw_core.backbone.convert import convert
from wiw_core.backbone.transformer import Transformer

SMALL, LARGE = open_checkpoint(OURS / "tiny-1.3b-layout"), open_checkpoint(OURS / "tiny-14b-layout")


def test_bf16_keeps_every_value_and_the_head_count(tmp_path):
    convert(LARGE, target := tmp_path / "model.safetensors", "bf16")
    model = load_model(target)
    assert model.config == LARGE.config and target.stat().st_size < 0.51 * sum(f.stat().st_size for f in LARGE.files)
    assert all(torch.equal(model.state_dict()[name], tensor) for name, tensor in LARGE.tensors())


@pytest.mark.parametrize(("precision", "error"), [("int8", 0.01), ("fp8", 0.04)])
def test_8_bit_files_hold_each_matrix_within_its_rounding(tmp_path, precision, error):
    convert(SMALL, target := tmp_path / "model.safetensors", precision)
    stored, name = load_file(target), "blocks.0.self_attn.q.weight"
    original = dict(SMALL.tensors())[name]
    assert stored[name].element_size() == 1 and stored["head.head.weight"].dtype == torch.bfloat16
    assert (stored[name].float() * stored[f"{name}_scale"] - original).norm() < error * original.norm()
    with pytest.raises(ValueError, match="already in 8 bits"):
        convert(open_checkpoint(target), tmp_path / "again.safetensors", "bf16")


def test_converting_and_loading_hold_no_second_copy(tmp_path):
    tensors = dict(LARGE.tensors())
    with Allocations() as meter:
        convert(types.SimpleNamespace(**vars(LARGE), quantised=False, tensors=tensors.items), tmp_path / "a", "bf16")
    model = load_weights(Transformer(LARGE.config), tensors.items())
    assert all(tensor.data_ptr() == tensors[name].data_ptr() for name, tensor in model.state_dict().items())
    planned = sum(tensor.nbytes for tensor in tensors.values()) / 2  # the layout, on the meta device
    assert meter.peak - planned <= max(tensor.nbytes for tensor in tensors.values())


@pytest.mark.parametrize("patch_shape", ["five axes", "squeezed", "folded"])
def test_gguf_files_are_read(tmp_path, patch_shape):
    writer, originals = gguf.GGUFWriter(tmp_path / "model.gguf", "wan"), dict(SMALL.tensors())
    for name, tensor in originals.items():
        values = tensor.numpy()
        if values.ndim == 5 and patch_shape != "five axes":
            if patch_shape == "folded":
                writer.add_array(f"comfy.gguf.orig_shape.{name}", list(values.shape))
            values = values.reshape(-1, 256) if patch_shape == "folded" else values[:, :, 0]
        if tensor.ndim == 2 and tensor.shape[1] % 32 == 0:
            kind = gguf.GGMLQuantizationType.Q8_0
            writer.add_tensor(name, gguf.quantize(values, kind), raw_dtype=kind)
        else:
            writer.add_tensor(name, values.astype(np.float16))
    writer.write_header_to_file(), writer.write_kv_data_to_file(), writer.write_tensors_to_file(), writer.close()
    convert(open_checkpoint(tmp_path / "model.gguf"), tmp_path / "model.safetensors", "bf16")
    for name, tensor in load_model(tmp_path / "model.safetensors").state_dict().items():
        assert (tensor - originals[name]).norm() <= 0.01 * originals[name].norm(), name
    (tmp_path / "cut.gguf").write_bytes((tmp_path / "model.gguf").read_bytes()[:-5000])
    with pytest.raises(ValueError, match=r"cut\.gguf is cut short"):
        open_checkpoint(tmp_path / "cut.gguf")


def test_an_interrupted_conversion_leaves_no_file(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        convert(SMALL, tmp_path / "model.safetensors", "int8", Recorder(KeyboardInterrupt, after_units=20))
    assert not list(tmp_path.iterdir())


def test_nothing_is_overwritten_and_a_full_disk_is_met_before_the_work(tmp_path, monkeypatch):
    (tmp_path / "mine.safetensors").write_text("mine")
    with pytest.raises(ValueError, match="already exists"):
        convert(SMALL, tmp_path / "mine.safetensors", "bf16")
    monkeypatch.setattr(shutil, "disk_usage", lambda path: types.SimpleNamespace(free=1000))
    with pytest.raises(ValueError, match=r"needs .* GB"):
        convert(SMALL, tmp_path / "new.safetensors", "bf16")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
