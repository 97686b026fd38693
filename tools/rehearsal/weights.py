"""Random weights with the real files' names, shapes, types and layouts. The host must be importable."""

import io
import itertools
import json
import zlib
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from wiw_core.backbone.catalogue import DEPTH_MODEL, LINGBOT, TEXT_ENCODER, VAE, ModelSource
from wiw_core.backbone.config import LINGBOT_1_3B
from wiw_core.backbone.convert import stream_safetensors
from wiw_core.backbone.files import INDEX_NAMES
from wiw_core.backbone.transformer import Transformer
from wiw_core.files import atomic_write

from ..templates.prompts import NEUTRAL_PROMPT, SAMPLE_PROMPTS

SHARDS = 6
TILE = 262_139  # random values that are repeated to fill a tensor; a prime, so that no two rows are the same
FP8_DEVIATION = 64  # of the values stored in fp8, whose largest is 448; each layer's scale undoes it

Layout = dict[str, Tensor]  # a tensor on the meta device is drawn at random, and any other is written as it is


def _random(name: str, like: Tensor) -> Tensor:
    """Scaled so that activations stay near 1 through every layer."""
    noise = torch.randn(min(TILE, like.numel()), generator=torch.Generator().manual_seed(zlib.crc32(name.encode())))
    if like.dtype == torch.float8_e4m3fn:
        noise *= FP8_DEVIATION
    elif name.endswith("gamma") or (name.endswith("weight") and like.ndim == 1):
        noise = 1 + 0.02 * noise
    elif name.endswith("weight"):
        noise *= like[0].numel() ** -0.5 * (0.1 if "cam_s" in name else 1)
    else:
        noise *= 0.02
    tile = noise.to(like.dtype).view(torch.uint8)
    return tile.repeat(-(-like.nbytes // len(tile)))[: like.nbytes].view(like.dtype).reshape(like.shape)


def _write(file: Path, layout: Layout) -> None:
    tensors = ((name, _random(name, like) if like.is_meta else like) for name, like in layout.items())
    stream_safetensors(file, layout, tensors, {"format": "pt"})


def _layout(network: torch.nn.Module, dtype: torch.dtype) -> Layout:
    return {name: torch.empty(like.shape, dtype=dtype, device="meta") for name, like in network.state_dict().items()}


def _lingbot(folder: Path) -> None:
    layout = _layout(Transformer(LINGBOT_1_3B), torch.float32)
    ends = list(itertools.accumulate(like.nbytes for like in layout.values()))
    homes = {
        name: f"model-{(end - 1) * SHARDS // ends[-1] + 1:05}-of-{SHARDS:05}.safetensors"
        for name, end in zip(layout, ends)
    }
    with atomic_write(folder) as partial:
        for shard in sorted(set(homes.values())):
            _write(partial / shard, {name: like for name, like in layout.items() if homes[name] == shard})
        index = {"metadata": {"total_size": ends[-1]}, "weight_map": homes}
        (partial / INDEX_NAMES[0]).write_text(json.dumps(index, indent=2), encoding="utf-8")


def _vae(file: Path) -> None:
    from comfy.ldm.wan.vae import WanVAE

    _write(file, _layout(WanVAE(dim=96, z_dim=16, temperal_downsample=[False, True, True]), torch.bfloat16))


def _tokenizer() -> Tensor:
    """A small SentencePiece model with UMT5's special ids, as the bytes that the real file holds among its tensors."""
    import sentencepiece

    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([NEUTRAL_PROMPT, *sorted(SAMPLE_PROMPTS)]),
        model_writer=model,
        vocab_size=512,
        hard_vocab_limit=False,
        byte_fallback=True,
        minloglevel=2,
        pad_id=0,
        eos_id=1,
        bos_id=2,
        unk_id=3,
    )
    return torch.tensor(list(model.getvalue()), dtype=torch.uint8)


def _text_encoder(file: Path) -> None:
    """In the host's older "scaled fp8" form: matrices in fp8 with one scale each, and the rest in fp16."""
    import comfy.ops
    from comfy.text_encoders import t5

    config = json.loads(Path(t5.__file__).with_name("umt5_config_xxl.json").read_bytes())
    network = t5.T5(config, torch.float16, "meta", comfy.ops.manual_cast)
    layout = _layout(network, torch.float16)
    for name, layer in network.named_modules():
        if isinstance(layer, torch.nn.Linear):
            layout[f"{name}.weight"] = layout[f"{name}.weight"].to(torch.float8_e4m3fn)
            # T5 does not scale its attention scores, so its queries carry that factor.
            gain = config["d_kv"] ** -0.5 if name.endswith(".q") else 1
            layout[f"{name}.scale_weight"] = torch.tensor(gain * layer.in_features**-0.5 / FP8_DEVIATION)
    _write(file, layout | {"scaled_fp8": torch.zeros(2).to(torch.float8_e4m3fn), "spiece_model": _tokenizer()})


def _depth_model(file: Path) -> None:
    import comfy.ops
    from comfy.ldm.depth_anything_3.model import DepthAnything3Net

    backbone = {"alt_start": 4, "qknorm_start": 4, "rope_start": 4, "cat_token": True}
    head = {"head_dim_in": 1536, "head_output_dim": 2, "head_features": 128, "head_out_channels": (96, 192, 384, 768)}
    parts = {"head_type": "dualdpt", "has_cam_enc": True, "has_cam_dec": True}
    network = DepthAnything3Net("vitb", (5, 7, 9, 11), **backbone, **head, **parts, operations=comfy.ops.manual_cast)
    layout = _layout(network, torch.float32)
    # Damping the last layers gives a depth of about 1, seen by a level camera that hardly moves.
    last = ("cam_dec.fc_", "head.scratch.output_conv2.2")
    layout |= {name: _random(name, like) / 100 for name, like in layout.items() if name.startswith(last)}
    layout["cam_dec.fc_qvec.bias"] = torch.tensor([0.0, 0, 0, 1])
    layout["cam_dec.fc_fov.0.bias"] = torch.tensor([0.8, 1.05])  # radians, vertical and horizontal
    _write(file, layout)


WRITERS: dict[ModelSource, Callable[[Path], None]] = {
    LINGBOT["1.3b"]: _lingbot,
    VAE: _vae,
    TEXT_ENCODER: _text_encoder,
    DEPTH_MODEL: _depth_model,
}


def path_on_hub(root: Path, source: ModelSource) -> Path:
    return root / source.repository / ("" if source.is_folder else source.remote)


def write_missing(root: Path) -> None:
    """Fill the mock hub's folder. Models that an earlier rehearsal wrote are kept."""
    for source, write in WRITERS.items():
        if not (path := path_on_hub(root, source)).exists():
            print(f"Writing random weights for {source.name}", flush=True)
            write(path)
