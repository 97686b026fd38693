"""Posed bodies and Gaussian avatars from other programs."""

from pathlib import Path

from ...files import reading
from ...progress import SILENT, Progress
from ...scene.scene import Scene
from ..gaussians import Gaussians
from ..people import Bodies
from .gltf import read_gltf_body
from .ply import read_ply
from .smplx import read_smplx

GLTF_SUFFIXES = (".glb", ".gltf")
MAX_FILE_BYTES = 2**30


def read_body(
    path: Path,
    scene: Scene,
    smplx_model: Path | None = None,
    use_camera: bool = True,
    progress: Progress = SILENT,
    animation: str = "",
) -> Bodies:
    """An animated glTF, sampled at `scene`'s frame times, or a folder of SMPL-X parameters with their model file.

    `animation` names the clip to play, in a glTF that has a choice of them.
    """
    with reading(path, "a body", MAX_FILE_BYTES):
        if path.suffix.lower() in GLTF_SUFFIXES and path.is_file():
            return read_gltf_body(path, scene, use_camera, animation, progress)
        if not path.is_dir() and path.suffix.lower() != ".json":
            raise ValueError("it is neither glTF nor a folder of SMPL-X .json files")
        return read_smplx(path, smplx_model, progress)


def read_gaussians(path: Path) -> Gaussians:
    with reading(path, "a Gaussian avatar", MAX_FILE_BYTES):
        return read_ply(path)
