"""Check a checkpoint against the architecture, then load it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from .config import HEAD_SIZE, INPUT_CHANNELS, Config
from .files import Mapper, find_files, map_file, read_header, read_json, read_tensors
from .identity import MARK, Identity
from .transformer import Transformer
from .variants import require_causal_fast

PREFIX = re.compile(r"^(model\.)?diffusion_model\.")
QUANT_SUFFIXES = (".weight_scale", ".input_scale", ".comfy_quant")  # ComfyUI's companions of an 8-bit weight
PATCH_WEIGHT = "patch_embedding.weight"


def _standard(name: str, tensor: Tensor) -> tuple[str, Tensor]:
    """Drop a repack's name prefix, and restore the axis of length 1 that GGUF may take from the patch weight."""
    name = PREFIX.sub("", name)
    if name == PATCH_WEIGHT and tensor.shape[1:] == (INPUT_CHANNELS, 2, 2):
        tensor = tensor[:, :, None]
    return name, tensor


@dataclass(frozen=True)
class Checkpoint:
    """A complete LingBot-World 2.0 transformer on disk."""

    path: Path
    files: list[Path]
    config: Config
    header: dict[str, Tensor]  # on the meta device
    named_causal_fast: bool = False  # whether a name shows it; one that shows another variant is refused

    @property
    def quantised(self) -> bool:
        return any(name.endswith(".comfy_quant") for name in self.header)

    def identity(self) -> Identity:
        marks = (tensor for file in self.files for _, tensor in read_tensors(file, ending=MARK))
        return Identity(self.config, next(marks).float().clone())

    def tensors(self, mapper: Mapper = map_file) -> Iterator[tuple[str, Tensor]]:
        for file in self.files:
            for name, tensor in read_tensors(file, mapper):
                yield _standard(name, tensor)


def _some(names: Iterable[str]) -> str:
    listed = sorted(names)
    return ", ".join(listed[:3]) + (f" and {len(listed) - 3} more" if len(listed) > 3 else "")


def _config(path: Path, header: dict[str, Tensor], settings: dict) -> Config:
    if PATCH_WEIGHT not in header and "blocks.0.self_attn.q.weight" not in header:
        raise ValueError(f"{path} is not a LingBot-World transformer: it has no {PATCH_WEIGHT}.")
    if not any("cam_injector" in name or "wancamctrl" in name for name in header):
        raise ValueError(
            f"{path} is a plain Wan checkpoint: it has no camera layers. Use LingBot-World 2.0 causal-fast."
        )
    sized = (PATCH_WEIGHT, "blocks.0.ffn.0.weight", "text_embedding.0.weight")
    if unusable := [name for name in sized if name not in header or header[name].ndim < 2]:
        raise ValueError(f"{path} has missing or misshapen tensors: {_some(unusable)}.")
    patch, ffn, text = (header[name].shape for name in sized)
    layers = len({match[1] for name in header if (match := re.match(r"blocks\.(\d+)\.", name))})
    heads = settings.get("num_heads") if int(settings.get("dim", patch[0])) == patch[0] else None
    try:
        return Config(patch[0], ffn[0], layers, int(heads or patch[0] // HEAD_SIZE), text[1])
    except ValueError as error:
        raise ValueError(f"{path}: {error} Put a config.json with the right num_heads beside it.") from error


def open_checkpoint(path: Path | str) -> Checkpoint:
    """Read the headers only. Raises ValueError, naming the file and the cause, unless every tensor is right."""
    path = Path(path)
    try:
        files = find_files(path)
    except ValueError:
        require_causal_fast(path)  # nobody should be told to finish downloading a model that cannot work
        raise
    header: dict[str, Tensor] = {}
    homes: dict[str, Path] = {}
    for file in files:
        tensors, metadata = read_header(file)
        for name, tensor in (_standard(*item) for item in tensors.items()):
            header[name], homes[name] = tensor, file
    beside = files[0].with_name("config.json")
    config = _config(path, header, metadata if "num_heads" in metadata or not beside.is_file() else read_json(beside))
    named_causal_fast = require_causal_fast(path, files, metadata)

    expected = Transformer(config).state_dict()
    if missing := expected.keys() - header.keys():
        raise ValueError(f"{path} has missing tensors: {_some(missing)}.")
    for name, tensor in header.items():
        layer = name.rpartition(".")[0]
        if name in expected:
            if tensor.shape != expected[name].shape:
                found, wanted = list(tensor.shape), list(expected[name].shape)
                raise ValueError(f"{homes[name]} has a misshapen tensor: {name} is {found}, not {wanted}.")
            if not tensor.is_floating_point() and f"{layer}.comfy_quant" not in header:
                raise ValueError(f"{homes[name]} stores {name} as {tensor.dtype} with no scale. Convert the original.")
        elif not (name.endswith(QUANT_SUFFIXES) and layer.startswith("blocks.") and f"{layer}.comfy_quant" in header):
            raise ValueError(f"{homes[name]} has an extra tensor that this model lacks: {name}.")
    return Checkpoint(path, files, config, header, named_causal_fast)


def load_weights(model: Transformer, tensors: Iterable[tuple[str, Tensor]]) -> Transformer:
    """Hand `tensors` to the model as they are. Nothing is copied."""
    # `open_checkpoint` has checked the names; the host's quantised layers report their own scales as missing.
    model.load_state_dict(dict(tensors), strict=False, assign=True)
    return model.requires_grad_(False).eval()


def load_model(path: Path | str, dtype: torch.dtype = torch.float32, device: torch.device | str = "cpu") -> Transformer:
    """Load an unquantised checkpoint without ComfyUI, one tensor at a time."""
    checkpoint = open_checkpoint(path)
    if checkpoint.quantised:
        raise ValueError(f"{path} has 8-bit weights, which need ComfyUI's layers. Load it with the Load Model node.")
    tensors = ((name, tensor.to(device, dtype)) for name, tensor in checkpoint.tensors())
    return load_weights(Transformer(checkpoint.config, dtype=dtype), tensors)


def random_model(
    config: Config, dtype: torch.dtype = torch.float32, device: torch.device | str = "cpu", seed: int = 0
) -> Transformer:
    """A model with well-scaled random weights, made on the device: for benchmarks and for proving the wiring."""
    model = Transformer(config, dtype=dtype)
    generator = torch.Generator(device).manual_seed(seed)

    def draw(name: str, like: Tensor) -> Tensor:
        noise = torch.randn(like.shape, generator=generator, device=device, dtype=dtype)
        if name.endswith("weight") and like.ndim > 1:
            return noise.mul_((0.1 if "cam_s" in name else 1) * like[0].numel() ** -0.5)
        return noise.mul_(0.1).add_(name.endswith("weight"))

    return load_weights(model, ((name, draw(name, like)) for name, like in model.state_dict().items()))
