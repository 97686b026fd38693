"""Find a checkpoint's files and read their tensors: safetensors, sharded or not, and GGUF."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor

INDEX_NAMES = ("model.safetensors.index.json", "diffusion_pytorch_model.safetensors.index.json")
SINGLE_NAMES = ("model.safetensors", "diffusion_pytorch_model.safetensors")
SHARDS = "*-[0-9][0-9][0-9][0-9][0-9]-of-[0-9][0-9][0-9][0-9][0-9].safetensors"
SUBFOLDERS = ("transformers", "transformer")
SUFFIXES = (".safetensors", ".gguf")
DTYPES = {
    "F64": torch.float64,
    "F32": torch.float32,
    "F16": torch.float16,
    "BF16": torch.bfloat16,
    "F8_E4M3": torch.float8_e4m3fn,
    "F8_E5M2": torch.float8_e5m2,
    "I8": torch.int8,
    "U8": torch.uint8,
}

# Maps a safetensors file into memory. ComfyUI passes its own, whose tensors it can page straight from disk.
Mapper = Callable[[str], dict[str, Tensor]]
map_file: Mapper = safetensors.torch.load_file


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not valid JSON ({error}). Download it again.") from error
    if not isinstance(content, dict):
        raise ValueError(f"{path} does not hold a JSON object. Download it again.")
    return content


def _shards(folder: Path) -> list[Path]:
    for index in (folder / name for name in INDEX_NAMES):
        if index.is_file():
            names = read_json(index).get("weight_map")
            if not isinstance(names, dict) or not names:
                raise ValueError(f"{index} has no weight_map. Download it again.")
            return sorted({folder / Path(str(name)).name for name in names.values()})
    return []


def _numbered_shards(folder: Path) -> list[Path]:
    """With no index, the shards' own names say how many there are."""
    for first in sorted(folder.glob(SHARDS))[:1]:
        prefix, _, _, count = first.stem.rsplit("-", 3)
        return [folder / f"{prefix}-{number:05}-of-{count}.safetensors" for number in range(1, int(count) + 1)]
    return []


def find_files(path: Path) -> list[Path]:
    """The weight files of the checkpoint at `path`: a downloaded folder, one file, or any shard of a folder."""
    if path.is_dir():
        folder = next((path / name for name in SUBFOLDERS if (path / name).is_dir()), path)
        files = (
            _shards(folder)
            or [folder / name for name in SINGLE_NAMES if (folder / name).is_file()][:1]
            or _numbered_shards(folder)
        )
        if not files:
            raise ValueError(f"{folder} holds no checkpoint: expected {INDEX_NAMES[0]} or {SINGLE_NAMES[0]}.")
    elif not path.exists():
        raise ValueError(f"{path} does not exist.")
    elif path.suffix.lower() not in SUFFIXES:
        raise ValueError(f"{path} is not a .safetensors or .gguf file. Pickled checkpoints are never opened.")
    else:
        shards = _shards(path.parent)
        files = shards if path in shards else [path]
    if missing := [file.name for file in files if not file.is_file()]:
        raise ValueError(f"{path} is incomplete: {', '.join(missing[:8])} is missing. Finish the download.")
    return files


def _weight_files(folder: Path) -> list[Path]:
    return [file for file in sorted(folder.iterdir()) if file.suffix.lower() in SUFFIXES and file.name[0] != "."]


def find_checkpoints(root: Path) -> Iterator[Path]:
    """Everything under `root` that could be a checkpoint. A sharded download is listed once, as its folder."""
    for entry in sorted(root.iterdir()):
        if entry.name.startswith("."):
            continue
        if entry.is_dir():
            places = [entry, *(entry / name for name in SUBFOLDERS)]
            if any(next(place.glob(pattern), None) for place in places for pattern in (*INDEX_NAMES, SHARDS)):
                yield entry
                yield from (file for file in _weight_files(entry) if not file.match(SHARDS))
            elif not root.resolve().is_relative_to(entry.resolve()):  # a link back up would never end
                yield from find_checkpoints(entry)
    yield from _weight_files(root)


def _gguf_tensors(reader: Any) -> Iterator[tuple[Any, tuple[int, ...]]]:
    for tensor in reader.tensors:
        # GGUF holds at most four axes, so converters store the true shape of a folded tensor beside it.
        folded = reader.get_field(f"comfy.gguf.orig_shape.{tensor.name}")
        yield tensor, tuple(map(int, folded.contents() if folded else reversed(tensor.shape)))


def read_header(file: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """The file's tensors on the meta device, and its metadata. No weight is read."""
    try:
        if file.suffix.lower() == ".gguf":
            import gguf

            reader, text = gguf.GGUFReader(file), [gguf.GGUFValueType.STRING]
            header = {tensor.name: torch.empty(shape, device="meta") for tensor, shape in _gguf_tensors(reader)}
            return header, {key: field.contents() for key, field in reader.fields.items() if field.types == text}
        with safetensors.safe_open(file, framework="pt") as opened:
            names = opened.keys()
            parts = {name: opened.get_slice(name) for name in names}
            header = {
                name: torch.empty(part.get_shape(), dtype=DTYPES.get(part.get_dtype(), torch.bool), device="meta")
                for name, part in parts.items()
            }
            return header, opened.metadata() or {}
    except (safetensors.SafetensorError, ValueError, IndexError) as error:
        raise ValueError(f"{file} is cut short or damaged ({error}). Download it again.") from error


def read_tensors(file: Path, mapper: Mapper = map_file, ending: str = "") -> Iterator[tuple[str, Tensor]]:
    """The file's tensors one at a time: mapped from disk, or expanded to fp32 from GGUF.

    With `ending`, only those whose names end so.
    """
    if file.suffix.lower() == ".gguf":
        import gguf

        for tensor, shape in _gguf_tensors(gguf.GGUFReader(file)):
            if tensor.name.endswith(ending):
                values = np.array(gguf.dequantize(tensor.data, tensor.tensor_type), dtype=np.float32)
                yield tensor.name, torch.from_numpy(values).reshape(shape)
    else:
        yield from (item for item in mapper(str(file)).items() if item[0].endswith(ending))
