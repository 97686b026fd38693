"""Keep a take, go on from it, and let a run read what was generated before."""

from typing import Any

from comfy_api.latest import io, ui

from ..wiw_core.evidence.retrieval_chart import retrieval_chart
from ..wiw_core.memory.window import Window
from ..wiw_core.sampling.history import DEFAULT_LATENTS
from ..wiw_core.sampling.shot_job import plan_history
from ..wiw_core.sampling.take import Kept, Take
from ..wiw_core.sampling.take_file import SUFFIX, load_take, save_take
from ..wiw_core.scene.shot import Shot
from . import host
from .model import require_lingbot
from .sockets import CATEGORY, HISTORY, KEPT, TAKE, parse_steps, shot_input, steps_input, strength_input


def _take_input() -> io.Input:
    return TAKE.Input("take", tooltip="From a Sampler or Load Take.")


class SaveTake(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WiWSaveTake",
            display_name="Save Take",
            category=CATEGORY,
            description="Save what the Sampler made, so that you can redo a part, extend it or share its world later.",
            search_aliases=["save latents", "checkpoint shot"],
            inputs=[
                _take_input(),
                io.String.Input("filename_prefix", default="wiw/take", tooltip="In ComfyUI's output folder."),
            ],
            is_output_node=True,
        )

    @classmethod
    def execute(cls, take: Take, filename_prefix: str) -> io.NodeOutput:
        stem = host.output_stem(filename_prefix)
        save_take(take, path := stem.with_name(stem.name + SUFFIX))
        return io.NodeOutput(ui=ui.PreviewText(f"Saved {path.name}").as_dict() | host.saved_files(path))


class LoadTake(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WiWLoadTake",
            display_name="Load Take",
            category=CATEGORY,
            description="Load a saved take, and check that this model made it.",
            search_aliases=["load latents"],
            inputs=[
                io.Model.Input("model", tooltip="From Load Model. Its precision may differ from the take's."),
                io.Combo.Input(
                    "file", options=host.saved_names(SUFFIX), tooltip="In ComfyUI's output or input folder."
                ),
            ],
            outputs=[TAKE.Output(display_name="take", tooltip="For Continue Take or History Bank.")],
        )

    @classmethod
    def fingerprint_inputs(cls, file: str, **_: Any) -> Any:
        return host.fingerprint(host.saved_path(file))

    @classmethod
    def execute(cls, model: Any, file: str) -> io.NodeOutput:
        require_lingbot(model)
        return io.NodeOutput(load_take(host.saved_path(file), model.model.identity))


class ContinueTake(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WiWContinueTake",
            display_name="Continue Take",
            category=CATEGORY,
            description="Keep the good part of a take. The Sampler makes the rest with its own seed and prompt.",
            search_aliases=["redo", "extend", "retake", "resume"],
            inputs=[
                _take_input(),
                io.Int.Input(
                    "redo_from_frame",
                    default=-1,
                    min=-1,
                    max=100000,
                    tooltip="The first frame to make again. The model works in chunks of 16 frames, "
                    "so up to 15 before it change too. -1 keeps all that it can.",
                ),
            ],
            outputs=[KEPT.Output(display_name="keep", tooltip="For the Sampler.")],
        )

    @classmethod
    def execute(cls, take: Take, redo_from_frame: int) -> io.NodeOutput:
        return io.NodeOutput(Kept(take, None if redo_from_frame < 0 else redo_from_frame))


class HistoryBank(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        take = TAKE.Input("take", optional=True, tooltip="Another run in the same scene, whose world this one shares.")
        return io.Schema(
            node_id="WiWHistoryBank",
            display_name="History Bank",
            category=CATEGORY,
            description="When the camera comes back, show the model what it made there, in this run or another.",
            search_aliases=["memory", "revisit", "kv sharing", "loop closure"],
            inputs=[
                shot_input(),
                io.Int.Input(
                    "latents",
                    display_name="max_moments",
                    default=DEFAULT_LATENTS,
                    min=1,
                    max=16,
                    tooltip="How many earlier moments, of four frames each, the model is shown at once. "
                    "Each takes 1.2 GB with the 14B model.",
                ),
                strength_input(),
                steps_input(
                    "steps", "The Sampler refines each chunk in steps 0 to 3, and sees these moments in those listed."
                ),
                io.Autogrow.Input("takes", io.Autogrow.TemplatePrefix(take, "take", min=0, max=8), optional=True),
            ],
            outputs=[
                HISTORY.Output(display_name="history", tooltip="For the Sampler."),
                io.Image.Output(display_name="plan", tooltip="A chart of the moments that each chunk is shown."),
            ],
            is_output_node=True,
        )

    @classmethod
    def execute(
        cls, shot: Shot, latents: int, strength: float, steps: str, takes: dict[str, Take | None] | None = None
    ) -> io.NodeOutput:
        shared = [take for take in (takes or {}).values() if take is not None]
        history = plan_history(shot, shared, latents, strength, parse_steps(steps), host.device(), host.Progress())
        chart = retrieval_chart(history.reads, Window().sees, [len(take.camera) for take in shared], shot.lead_in)[None]
        return io.NodeOutput(history, chart, ui=ui.PreviewImage(chart, cls=cls))
