"""The trained models that the workflows name: where each comes from, its size and its licence."""

from collections.abc import Iterable
from dataclasses import dataclass

WAN = "Comfy-Org/Wan_2.1_ComfyUI_repackaged"
NON_COMMERCIAL = "CC BY-NC-SA 4.0, for non-commercial use only"


@dataclass(frozen=True)
class ModelSource:
    folder: str  # in ComfyUI's models folder
    name: str
    purpose: str  # as the page shows it
    repository: str  # on Hugging Face
    remote: str  # a file, or with a * the files of a folder
    gigabytes: float
    licence: str = "Apache-2.0"
    revision: str = "main"

    @property
    def is_folder(self) -> bool:
        return "*" in self.remote

    @property
    def page(self) -> str:
        return f"https://huggingface.co/{self.repository}"

    @property
    def url(self) -> str:
        return self.page if self.is_folder else f"{self.page}/resolve/{self.revision}/{self.remote}"


def _file(folder: str, name: str, purpose: str, repository: str, parent: str, gigabytes: float) -> ModelSource:
    return ModelSource(folder, name, purpose, repository, f"{parent}{folder}/{name}", gigabytes)


def _lingbot(size: str, remote: str, gigabytes: float, revision: str) -> ModelSource:
    name, purpose = f"lingbot-world-v2-{size}-causal-fast", f"Video model, {size.upper()}"
    return ModelSource(
        "diffusion_models", name, purpose, f"robbyant/{name}", remote, gigabytes, NON_COMMERCIAL, revision
    )


LINGBOT = {
    "1.3b": _lingbot("1.3b", "model*", 6.8, "7e36a5f919f86cb4255cc9bfc30adb44963fbde1"),
    "14b": _lingbot("14b", "transformers/*", 74.2, "5c33dd40b213598c418fd25bff30fdbd23fd38a7"),
}
VAE = _file("vae", "wan_2.1_vae.safetensors", "VAE", WAN, "split_files/", 0.3)
TEXT_ENCODER = _file(
    "text_encoders", "umt5_xxl_fp8_e4m3fn_scaled.safetensors", "Text encoder", WAN, "split_files/", 6.7
)
DEPTH_MODEL = _file(
    "geometry_estimation", "depth_anything_3_base.safetensors", "Depth model", "Comfy-Org/Depth-Anything-3", "", 0.5
)
KNOWN = {source.name: source for source in (*LINGBOT.values(), VAE, TEXT_ENCODER, DEPTH_MODEL)}


def named_in(values: Iterable[object]) -> list[ModelSource]:
    names = {value for value in values if isinstance(value, str)}
    return [source for name, source in KNOWN.items() if name in names]
