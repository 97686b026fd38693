"""The ComfyUI nodes: thin, one file a stage. Only `host` touches ComfyUI beyond its public node API."""

from pathlib import Path

from comfy_api.latest import ComfyExtension, io

from ..wiw_core.scene import sample
from . import host
from .avatar import FitAvatar, LoadBody, LoadGaussians, RenderAvatar, TransferMotion, ViewFromRender
from .camera import CameraMove, StabilizeCamera
from .camera_files import CameraFromViewer, LoadCamera, SaveCamera
from .check_setup import CheckSetup
from .delivery import LoadFrames, SaveShot
from .depth import EstimateDepth, LoadSample, SceneFromDepth, SolveCamera
from .edit import EditScene
from .evidence import EncodeEvidence, FindCorrespondences, PreviewEvidence
from .extend import ExtendShot, SceneFromImage
from .keyframes import CameraKeyframes
from .map_files import LoadDepth, LoadMask
from .model import AttentionPatcher, ConvertModel, LoadModel
from .output import Draft, Finish
from .prompts import PromptForFrames
from .retime import Retime
from .sampler import Sampler
from .shot import GetViewFrames, SetUpShot, SourceView, Warp
from .takes import ContinueTake, HistoryBank, LoadTake, SaveTake


class WiWExtension(ComfyExtension):
    async def on_load(self) -> None:
        host.require_version()
        host.serve_under_a_plain_name(Path(__file__).parents[1] / "web")
        host.add_model_folders()
        host.add_download_routes()
        host.add_upload_route()
        for file, name in sample.OFFERED.items():
            host.offer_input(file, name)

    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return [
            *(LoadSample, EstimateDepth, LoadDepth, LoadMask, SceneFromDepth, SolveCamera),
            *(CameraMove, StabilizeCamera, SetUpShot, Warp, GetViewFrames),
            *(CameraKeyframes, Retime, LoadCamera, CameraFromViewer, SaveCamera, EditScene, PromptForFrames),
            *(EncodeEvidence, FindCorrespondences, PreviewEvidence),
            *(LoadBody, LoadGaussians, FitAvatar, RenderAvatar, ViewFromRender, TransferMotion, SourceView),
            *(SceneFromImage, ExtendShot, HistoryBank, SaveTake, LoadTake, ContinueTake),
            *(LoadModel, ConvertModel, AttentionPatcher, Sampler, Draft, Finish),
            *(LoadFrames, SaveShot),
            CheckSetup,
        ]
