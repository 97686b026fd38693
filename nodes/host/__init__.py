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
from .memory import release_memory
from .model import HostedModel, LingBot, compute_dtype, load_lingbot
from .runtime import Progress, device, require_version
from .saved import saved_files
from .uploads import add_upload_route
from .vae import Codec
from .video import frames_video, to_footage, to_result, to_video

__all__ = [
    "MODEL_KINDS",
    "WINDOW_STEPS",
    "Codec",
    "HostedModel",
    "LingBot",
    "Progress",
    "add_download_routes",
    "add_model_folders",
    "add_upload_route",
    "cache_folder",
    "checkpoint_names",
    "checkpoint_path",
    "compute_dtype",
    "describe_host",
    "device",
    "encode_text",
    "estimate_geometry",
    "fingerprint",
    "frames_video",
    "input_names",
    "input_path",
    "load_lingbot",
    "offer_input",
    "output_stem",
    "read_geometry",
    "release_memory",
    "require_version",
    "saved_files",
    "saved_names",
    "saved_path",
    "serve_under_a_plain_name",
    "smplx_names",
    "smplx_path",
    "temp_path",
    "to_footage",
    "to_result",
    "to_video",
]
