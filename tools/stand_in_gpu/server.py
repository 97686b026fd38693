"""A private ComfyUI on the stand-in GPU, with the tiny random models."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from ..environment import link_folder
from ..headless import stand_ins
from ..headless.private import private_server
from ..headless.server import RunError, Server
from .device import NAME, why_unavailable
from .modes import Card


@contextlib.contextmanager
def stand_in_server(base: Path, card: Card) -> Iterator[Server]:
    if reason := why_unavailable():
        raise RunError(reason)
    stand_ins.install(base)
    card.write(base)
    link_folder(base / "custom_nodes" / "stand-in-gpu", Path(__file__).parent)
    with private_server(base, arguments=["--cpu"]) as server:
        if server.request("/system_stats")["devices"][0]["type"] != NAME:  # the host starts even if a pack fails
            log = (base / "comfyui.log").read_text(encoding="utf-8", errors="replace")
            raise RunError(f"ComfyUI did not take the stand-in GPU. The end of its log:\n{log[-3000:]}")
        yield server
