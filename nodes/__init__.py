"""The ComfyUI nodes: thin, one file a stage. Only `host` touches ComfyUI beyond its public node API."""

from comfy_api.latest import ComfyExtension, io

from ..wiw_core.scene.sample import VIDEO as SAMPLE_VIDEO
from . import host
from .camera import CameraMove, StabilizeCamera
from .depth import EstimateDepth, LoadDepth, LoadSample, SceneFromDepth, SolveCamera
from .evidence import EncodeEvidence, FindCorrespondences, PreviewEvidence
from .model import AttentionPatcher, ConvertModel, LoadModel
from .output import Draft, Finish
from .sampler import Sampler
from .shot import GetViewFrames, SetUpShot, Warp


class WiWExtension(ComfyExtension):
    async def on_load(self) -> None:
        host.require_version()
        host.offer_input(SAMPLE_VIDEO, "wiw_sample.mp4")

    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return [
            *(LoadSample, EstimateDepth, LoadDepth, SceneFromDepth, SolveCamera),
            *(CameraMove, StabilizeCamera, SetUpShot, Warp, GetViewFrames),
            *(EncodeEvidence, FindCorrespondences, PreviewEvidence),
            *(LoadModel, ConvertModel, AttentionPatcher, Sampler, Draft, Finish),
        ]
