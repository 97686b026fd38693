"""The host's version, device, progress bar and cancel button."""

import logging
import re
import sys
from collections.abc import Iterable, Iterator

import comfy.model_management
import comfy.utils
import comfyui_version
import torch
from PIL import Image
from torch import Tensor

from ...wiw_core.images import as_bytes

OLDEST_HOST = (0, 30)


def require_version() -> None:
    found = comfyui_version.__version__
    if tuple(map(int, re.findall(r"\d+", found)[:2])) < OLDEST_HOST:
        raise RuntimeError("World in World needs ComfyUI {}.{} or newer, and this is {}.".format(*OLDEST_HOST, found))


def device() -> torch.device:
    return comfy.model_management.get_torch_device()


def check_cancelled() -> None:
    comfy.model_management.throw_exception_if_processing_interrupted()


class Progress:
    """The running node's bar. Each update is also a point at which Cancel takes effect."""

    def __init__(self, total: int) -> None:
        self._bar = comfy.utils.ProgressBar(total)

    def advance(self, amount: int = 1, preview: Tensor | None = None) -> None:
        check_cancelled()
        picture = None if preview is None else ("JPEG", Image.fromarray(as_bytes(preview).cpu().numpy()), 512)
        self._bar.update_absolute(self._bar.current + amount, preview=picture)

    def counting(self, batches: Iterable[Tensor]) -> Iterator[Tensor]:
        """Pass batches of frames through, advancing by each frame."""
        for batch in batches:
            yield batch
            self.advance(len(batch))


def show_text(text: str, node: str) -> None:
    """Show `text` on the running node straight away, and in the log."""
    logging.info("World in World:\n%s", text)
    if server := getattr(sys.modules.get("server"), "PromptServer", None):
        server.instance.send_progress_text(text, node)
