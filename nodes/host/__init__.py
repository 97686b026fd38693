"""Every reach into ComfyUI's internals, so that a change in the host is met in one place."""

from .depth import WINDOW_STEPS, estimate_geometry, read_geometry
from .downloads import add_download_routes
from .files import (
    add_model_folders,
    cache_folder,
    checkpoint_names,
    checkpoint_path,
    fingerprint,
    input_names,
    input_path,
    offer_input,
    output_stem,
    saved_names,
    saved_path,
    serve_under_a_plain_name,
    smplx_names,
    smplx_path,
    temp_path,
)
from .installed import MODEL_KINDS, describe_host, encode_text
from .memory import free_memory, reclaim_ram, release_memory
from .model import LingBot, compute_dtype, load_lingbot, load_onto_device, model_state
from .runtime import Progress, check_cancelled, device, require_version, show_text
from .vae import Codec, latent_preview
from .video import to_footage, to_video

__all__ = [
    "MODEL_KINDS",
    "WINDOW_STEPS",
    "Codec",
    "LingBot",
    "Progress",
    "add_download_routes",
    "add_model_folders",
    "cache_folder",
    "check_cancelled",
    "checkpoint_names",
    "checkpoint_path",
    "compute_dtype",
    "describe_host",
    "device",
    "encode_text",
    "estimate_geometry",
    "fingerprint",
    "free_memory",
    "input_names",
    "input_path",
    "latent_preview",
    "load_lingbot",
    "load_onto_device",
    "model_state",
    "offer_input",
    "output_stem",
    "read_geometry",
    "reclaim_ram",
    "release_memory",
    "require_version",
    "saved_names",
    "saved_path",
    "serve_under_a_plain_name",
    "show_text",
    "smplx_names",
    "smplx_path",
    "temp_path",
    "to_footage",
    "to_video",
]
