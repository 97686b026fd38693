"""Every reach into ComfyUI's internals, so that a change in the host is met in one place."""

from .depth import estimate_geometry, read_geometry
from .files import (
    checkpoint_names,
    checkpoint_path,
    fingerprint,
    input_names,
    input_path,
    offer_input,
    output_stem,
    serve_under_a_plain_name,
    temp_path,
)
from .memory import free_memory, release_memory
from .model import LingBot, load_lingbot, load_onto_device
from .runtime import Progress, check_cancelled, device, require_version, show_text
from .vae import Codec, latent_preview
from .video import to_footage, to_video

__all__ = [
    "Codec",
    "LingBot",
    "Progress",
    "check_cancelled",
    "checkpoint_names",
    "checkpoint_path",
    "device",
    "estimate_geometry",
    "fingerprint",
    "free_memory",
    "input_names",
    "input_path",
    "latent_preview",
    "load_lingbot",
    "load_onto_device",
    "offer_input",
    "output_stem",
    "read_geometry",
    "release_memory",
    "require_version",
    "serve_under_a_plain_name",
    "show_text",
    "temp_path",
    "to_footage",
    "to_video",
]
