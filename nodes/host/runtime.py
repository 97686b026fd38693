"""The host's version, device, progress bar and cancel button."""

import logging
import re
import sys
from typing import Any

import comfy.latent_formats
import comfy.model_management
import comfy.utils
import comfyui_version
import torch
from PIL import Image
from torch import Tensor

from ...wiw_core import progress
from ...wiw_core.images import as_bytes

OLDEST_HOST = (0, 30)
PREVIEW_PIXELS = 512  # along the longer side, at most


def require_version() -> None:
    found = comfyui_version.__version__
    if tuple(map(int, re.findall(r"\d+", found)[:2])) < OLDEST_HOST:
        raise RuntimeError("World in World needs ComfyUI {}.{} or newer, and this is {}.".format(*OLDEST_HOST, found))


def device() -> torch.device:
    return comfy.model_management.get_torch_device()


class Progress(progress.Progress):
    """The running node's bar, preview and text, and the Cancel button."""

    def __init__(self, node: str | None = None) -> None:
        """Messages show on `node`, which is the hidden input `unique_id`."""
        self._node, self._done = node, 0.0
        self._bar: Any = None
        self._preview: tuple[str, Image.Image, int] | None = None
        self.messages: list[str] = []

    def check(self) -> None:
        comfy.model_management.throw_exception_if_processing_interrupted()

    def start(self, total: int) -> None:
        self._bar, self._done = comfy.utils.ProgressBar(max(1, total)), 0.0

    def advance(self, amount: float = 1) -> None:
        self.check()
        self._done, preview, self._preview = self._done + amount, self._preview, None
        if self._bar:
            self._bar.update_absolute(round(self._done), preview=preview)

    def preview(self, latent: Tensor) -> None:
        """A rough picture, with no network: each channel of the latent adds a colour of its own."""
        colours = comfy.latent_formats.Wan21()
        factors, bias = torch.tensor(colours.latent_rgb_factors), torch.tensor(colours.latent_rgb_factors_bias)
        picture = (latent.float().cpu().permute(1, 2, 0) @ factors + bias + 1) / 2
        self._preview = "JPEG", Image.fromarray(as_bytes(picture).numpy()), PREVIEW_PIXELS

    def say(self, message: str) -> None:
        self.messages.append(message)
        logging.info("World in World: %s", message)
        if self._node and (server := getattr(sys.modules.get("server"), "PromptServer", None)):
            server.instance.send_progress_text("\n".join(self.messages), self._node)
