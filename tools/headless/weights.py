"""The trained models that the workflows name, and fetching them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

WAN = "Comfy-Org/Wan_2.1_ComfyUI_repackaged"
NON_COMMERCIAL = "CC BY-NC-SA 4.0, for non-commercial use only"


@dataclass(frozen=True)
class Weights:
    folder: str  # in ComfyUI's models folder
    name: str
    repository: str  # on Hugging Face
    remote: str  # a file, or with a * the files of a folder
    gigabytes: float
    licence: str
    revision: str = "main"

    @property
    def is_folder(self) -> bool:
        return "*" in self.remote

    @property
    def url(self) -> str:
        page = f"https://huggingface.co/{self.repository}"
        return page if self.is_folder else f"{page}/resolve/{self.revision}/{self.remote}"


def _file(folder: str, name: str, repository: str, parent: str, gigabytes: float) -> Weights:
    return Weights(folder, name, repository, f"{parent}{folder}/{name}", gigabytes, "Apache-2.0")


def _lingbot(size: str, remote: str, gigabytes: float, revision: str) -> Weights:
    name = f"lingbot-world-v2-{size}-causal-fast"
    return Weights("diffusion_models", name, f"robbyant/{name}", remote, gigabytes, NON_COMMERCIAL, revision)


LINGBOT = {
    "1.3b": _lingbot("1.3b", "model*", 6.8, "7e36a5f919f86cb4255cc9bfc30adb44963fbde1"),
    "14b": _lingbot("14b", "transformers/*", 74.2, "5c33dd40b213598c418fd25bff30fdbd23fd38a7"),
}
VAE = _file("vae", "wan_2.1_vae.safetensors", WAN, "split_files/", 0.3)
TEXT_ENCODER = _file("text_encoders", "umt5_xxl_fp8_e4m3fn_scaled.safetensors", WAN, "split_files/", 6.7)
DEPTH_MODEL = _file("geometry_estimation", "depth_anything_3_base.safetensors", "Comfy-Org/Depth-Anything-3", "", 0.5)
KNOWN = {weights.name: weights for weights in (*LINGBOT.values(), VAE, TEXT_ENCODER, DEPTH_MODEL)}


class UnavailableError(Exception):
    """Weights could not be fetched."""


def download(wanted: Sequence[Weights], models: Path) -> None:
    """State sizes and licences, then fetch. Each model appears under its name only once it is whole."""
    if not wanted:
        return
    import huggingface_hub

    print(f"Downloading about {sum(each.gigabytes for each in wanted):.1f} GB from Hugging Face into {models}:")
    for each in wanted:
        print(f"  {each.name}: {each.gigabytes} GB, {each.licence}", flush=True)
    for each in wanted:
        staging, target = models / ".downloads" / each.name, models / each.folder / each.name
        try:
            huggingface_hub.snapshot_download(
                each.repository, revision=each.revision, allow_patterns=each.remote, local_dir=staging
            )
            _require_whole(staging, each)
            target.parent.mkdir(parents=True, exist_ok=True)
            (staging if each.is_folder else staging / each.remote).rename(target)
        except Exception as error:  # the client's errors share no base class from one release to the next
            reason = (str(error).strip().splitlines() or [type(error).__name__])[0]
            raise UnavailableError(f"{each.name} could not be downloaded from {each.url}: {reason}") from error


def _require_whole(staging: Path, weights: Weights) -> None:
    """With no connection, the client returns a part-filled folder as if it were done."""
    from wiw_core.backbone.files import find_files

    find_files(staging if weights.is_folder else staging / weights.remote)


def named_in(values: Iterable[object]) -> list[Weights]:
    names = {value for value in values if isinstance(value, str)}
    return [weights for name, weights in KNOWN.items() if name in names]
