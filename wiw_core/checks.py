"""Checks on tensors where they enter."""

import tokenize
import zipfile
import zlib
from collections.abc import Sequence

# All that NumPy raises on a damaged .npy or .npz.
DAMAGED_ARRAY = (
    ValueError,
    LookupError,
    TypeError,
    EOFError,
    OSError,
    RuntimeError,
    SyntaxError,
    zipfile.BadZipFile,
    zlib.error,
    tokenize.TokenError,
)


def require_shape(name: str, found: Sequence[int], expected: Sequence[int | str]) -> None:
    """Raise unless `found` matches `expected`, in which a string stands for any length above zero."""
    if len(found) != len(expected) or any(
        size < 1 if isinstance(want, str) else size != want for size, want in zip(found, expected)
    ):
        raise ValueError(f"{name} must have shape [{', '.join(map(str, expected))}], but has {list(found)}.")
