"""Point a workflow at the command line's clip, depth, model and prompt."""

import argparse
from pathlib import Path
from typing import Any

from wiw_core.backbone.catalogue import KNOWN, LINGBOT
from wiw_core.scene import sample

from ..templates.prompts import NEUTRAL_PROMPT, SAMPLE_PROMPTS
from .graph import Graph, Schemas, needed_by, nodes_of, widget_values
from .options import DEPTH_KINDS, TEST_MODEL
from .server import Server
from .sources import is_frames, is_picture

SAMPLE_NAME, SAMPLE_EDIT, SAMPLE_BODY, SAMPLE_DRIVER = sample.OFFERED.values()
KEPT_WITH_DEPTH = ("video", "fov_x_degrees", "depth_ratio", "subject_mask", "keep_bars")  # when --depth replaces a node


def add(graph: Graph, class_type: str, **inputs: Any) -> list[Any]:
    key = f"added{len(graph)}"
    graph[key] = {"class_type": class_type, "inputs": inputs}
    return [key, 0]


def _replace(node: dict[str, Any], class_type: str, title: str, **inputs: Any) -> None:
    node.update(class_type=class_type, inputs=inputs, _meta={"title": title})


def _scene_makers(graph: Graph) -> list[dict[str, Any]]:
    return [
        node for kind in ("EstimateDepth", "SceneFromDepth", "SolveCamera") for node in nodes_of(graph, f"WiW{kind}")
    ]


def _set_clip(loader: dict[str, Any], server: Server, clip: Path) -> None:
    if not is_frames(clip):
        _replace(loader, "LoadVideo", "Load Video", file=server.stage(clip))
        return
    if loader["class_type"] != "WiWLoadFrames":
        _replace(loader, "WiWLoadFrames", "Load Frames", frame_rate=0, first_frame=0, frame_count=0)
    pictures = sorted(filter(is_picture, clip.iterdir())) if clip.is_dir() else ()
    loader["inputs"]["name"] = server.stage(clip, files=pictures)


def add_defaults(graph: Graph, schemas: Schemas) -> None:
    """Give the loaders that were added their other widgets."""
    for kind in ("WiWLoadFrames", "WiWLoadMask", "WiWLoadDepth"):
        for node in nodes_of(graph, kind):
            if kind not in schemas:
                raise ValueError(f"This ComfyUI has an older World in World, which lacks {kind}.")
            node["inputs"] = widget_values(schemas[kind]["input"], iter(())) | node["inputs"]


def set_source(graph: Graph, server: Server, options: argparse.Namespace, estimate: bool = False) -> None:
    """Use the clip and depth given. The sample brings its own exact depth and cameras, unless told to `estimate`."""
    if options.video:
        if len(loaders := nodes_of(graph, "LoadVideo") + nodes_of(graph, "WiWLoadFrames")) != 1:
            raise ValueError(f"--video needs a workflow with one Load Video node, and this has {len(loaders)}.")
        _set_clip(loaders[0], server, options.video)
    makers = _scene_makers(graph)
    if options.depth and not makers:
        raise ValueError("--depth needs a workflow with a node that makes a scene from a video.")
    for node in makers:
        inputs = node["inputs"]
        if options.depth:
            depth = add(graph, "WiWLoadDepth", name=server.stage(options.depth), first_frame=0, frame_count=0)
            kept = {name: inputs[name] for name in KEPT_WITH_DEPTH if name in inputs}
            settings = {"depth_ratio": 0, **kept, "depth": depth, "depth_kind": DEPTH_KINDS[options.depth_kind]}
            _replace(node, "WiWSceneFromDepth", "Scene From Depth", **settings)
        elif (
            node["class_type"] == "WiWEstimateDepth"
            and not estimate
            and graph[inputs["video"][0]]["inputs"].get("file") == SAMPLE_NAME
        ):
            _replace(node, "WiWLoadSample", "Load Sample Scene")


def set_mask(graph: Graph, server: Server, options: argparse.Namespace) -> None:
    if options.mask:
        if not (makers := _scene_makers(graph)):
            raise ValueError("--mask needs --video, and a workflow with a node that makes a scene from it.")
        masks = add(graph, "WiWLoadMask", name=server.stage(options.mask), first_frame=0, frame_count=0)
        for node in makers:
            node["inputs"]["subject_mask"] = masks


def set_edit(graph: Graph, server: Server, options: argparse.Namespace) -> None:
    edits = nodes_of(graph, "WiWEdit")
    if options.edit and not edits:
        raise ValueError("--edit needs a workflow with an Edit node, such as edit.")
    for node in edits:
        if options.edit:
            node["inputs"]["edited_frame"] = add(graph, "LoadImage", image=server.stage(options.edit))
        elif options.video and graph[node["inputs"]["edited_frame"][0]]["inputs"].get("image") == SAMPLE_EDIT:
            raise ValueError("The workflow's edited frame is the sample's. Give your clip's with --edit.")


def set_bodies(graph: Graph, server: Server, options: argparse.Namespace) -> None:
    for option, given, kind, name in (
        ("--body", options.body, "WiWFitAvatar", "body"),
        ("--driver", options.driver, "WiWTransferMotion", "driver"),
    ):
        sources = [graph[node["inputs"][name][0]] for node in nodes_of(graph, kind)]
        loaders = [node["inputs"] for node in sources if node["class_type"] == "WiWLoadBody"]
        if given and len(loaders) != 1:
            raise ValueError(f"{option} needs a workflow with one Load Body node for its {name}.")
        if given:
            loaders[0]["name"] = server.stage(given)
            if options.smplx_model:
                loaders[0]["smplx_model"] = server.stage(options.smplx_model, "models/smplx")
        elif options.video and any(loader["name"] in (SAMPLE_BODY, SAMPLE_DRIVER) for loader in loaders):
            raise ValueError(f"The workflow's {name} is the sample's. Give your own with {option}.")


def set_sampling(graph: Graph, server: Server, options: argparse.Namespace) -> None:
    for node in nodes_of(graph, "WiWSampler"):
        inputs = node["inputs"]
        if options.seed is not None:
            inputs["seed"] = options.seed
        text = graph[inputs["prompt"][0]]["inputs"]
        while "prompt_for_frames" in text:
            text = graph[text["prompt"][0]]["inputs"]
        # The sample's prompts would put its robot into another clip.
        if options.prompt or (options.video and text.get("text") in SAMPLE_PROMPTS):
            text["text"] = options.prompt or NEUTRAL_PROMPT
        scene = inputs.get("scene_prompt")
        if scene and options.video and graph[scene[0]]["inputs"].get("text") in SAMPLE_PROMPTS:
            del inputs["scene_prompt"]
    if options.model not in (None, TEST_MODEL):
        name = model_name(options.model, server)
        for node in nodes_of(graph, "WiWLoadModel"):
            node["inputs"]["model_name"] = name


def model_name(given: str, server: Server) -> str:
    """What Load Model calls the checkpoint. One given by its path is checked, then linked into the server's folder."""
    from wiw_core.backbone.checkpoint import open_checkpoint

    if given.lower() in LINGBOT:
        return LINGBOT[given.lower()].name
    if Path(given).exists():
        files = open_checkpoint(Path(given).absolute()).files
        folder = server.stage(files[0].parent, "models/diffusion_models")  # with its shards, index and config
        return name if (name := f"{folder}/{files[0].name}") in _listed_models(server) else folder
    if given not in (*_listed_models(server), *KNOWN):
        raise ValueError(f"--model {given} is neither a path, nor 1.3b, 14b or test, nor in models/diffusion_models.")
    return given


def _listed_models(server: Server) -> list[str]:
    schema = server.request("/object_info/WiWLoadModel")["WiWLoadModel"]
    return schema["input"]["required"]["model_name"][1].get("options", [])


def output_graph(graph: Graph, draft: bool) -> tuple[str, Graph]:
    """The Save Video node of the draft or of the generated take, and what it needs."""
    for key, node in reversed(graph.items()):
        if node["class_type"] == "SaveVideo":
            part = needed_by(graph, key)
            if bool(nodes_of(part, "WiWSampler")) != draft:
                return key, part
    raise ValueError(f"The workflow has no Save Video node for its {'draft' if draft else 'Sampler'}.")
