"""Libraries that only one file format needs. They load on first use, so that the pack works without them."""

import importlib
from typing import Any


def format_library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise ImportError(
            f"This kind of file needs the {name} library, which did not load ({error}). "
            "Run World in World's install.py with ComfyUI's Python, then restart ComfyUI."
        ) from error
