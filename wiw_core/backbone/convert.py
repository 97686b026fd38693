"""Rewrite a checkpoint as one smaller file, holding a single tensor in RAM at a time."""

import itertools
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import torch
from torch import Tensor

from ..files import atomic_write, require_space
from ..progress import SILENT, Progress
from .checkpoint import Checkpoint
from .files import DTYPES
from .precision import Precision, in_precision
from .variants import CAUSAL_FAST, VARIANT_KEY


def converted_path(source: Path, precision: Precision) -> Path:
    return source.with_name(f"{source.name if source.is_dir() else source.stem}_{precision}.safetensors")


def stream_safetensors(
    target: Path, layout: dict[str, Tensor], tensors: Iterable[tuple[str, Tensor]], metadata: dict[str, str]
) -> None:
    """Write `tensors`, whose shapes and types `layout` gives ahead. `target` appears only once it is whole."""
    # The safetensors library writes only what is all in memory, so lay the file out here and fill it in.
    planned = sorted(layout.items(), key=lambda item: -item[1].element_size())
    ends = list(itertools.accumulate(tensor.nbytes for _, tensor in planned))
    starts = {name: end - tensor.nbytes for (name, tensor), end in zip(planned, ends)}
    codes = {dtype: code for code, dtype in DTYPES.items()}
    entries = {
        name: {"dtype": codes[tensor.dtype], "shape": list(tensor.shape), "data_offsets": [starts[name], end]}
        for (name, tensor), end in zip(planned, ends)
    }
    header = json.dumps({"__metadata__": metadata, **entries}).encode()
    header += b" " * (-len(header) % 8)

    with atomic_write(target) as partial, partial.open("wb") as file:
        require_space(target.parent, ends[-1], target.name)
        file.write(len(header).to_bytes(8, "little") + header)
        for name, tensor in tensors:
            file.seek(8 + len(header) + starts[name])
            file.write(tensor.reshape(-1).view(torch.uint8).numpy().data)


def convert(checkpoint: Checkpoint, target: Path, precision: Precision, progress: Progress = SILENT) -> None:
    """`target` appears only once it is whole."""
    if checkpoint.quantised:
        raise ValueError(f"{checkpoint.path} is already in 8 bits. Convert the original download instead.")
    if target.exists():
        raise ValueError(f"{target} already exists. Delete it first to convert again.")

    def read() -> Iterator[tuple[str, Tensor]]:
        progress.start(len(checkpoint.header))
        for item in checkpoint.tensors():
            progress.advance()
            yield item

    layout = dict(in_precision(checkpoint.header.items(), precision))
    metadata = {"num_heads": str(checkpoint.config.heads)}
    if checkpoint.named_causal_fast:  # so that the file is known for what it is in any folder
        metadata[VARIANT_KEY] = CAUSAL_FAST
    stream_safetensors(target, layout, in_precision(read(), precision), metadata)
