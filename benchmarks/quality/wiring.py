"""The shipped rerender workflow, rewired for one clip, path and variant."""

import argparse
from pathlib import Path
from typing import Any

from tools.headless import rewire, stand_ins
from tools.headless.graph import Graph, load_graph, needed_by, nodes_of
from tools.headless.options import TEST_MODEL, WORKFLOWS
from tools.headless.server import Server

from .clips import CAMERAS, TRUE_VIDEO, Clip
from .protocol import DRAFT, PATHS, SEED


def _inputs(graph: Graph, class_type: str) -> dict[str, Any]:
    return nodes_of(graph, class_type)[0]["inputs"]


def _set_variant(graph: Graph, variant: str) -> None:
    sampler, patcher, encoder = (
        _inputs(graph, f"WiW{name}") for name in ("Sampler", "AttentionPatcher", "EncodeEvidence")
    )
    if variant == "no_source_camera":
        sampler["shot"] = encoder["shot"] = rewire.add(graph, "QualityWithoutSourceCamera", shot=sampler["shot"])
    if variant == "no_warp":
        encoder["view"] = rewire.add(graph, "WiWSourceView", shot=sampler["shot"])
    if "no_ewa" in variant:
        patcher["ewa_strength"] = 0
    if "no_cgar" not in variant:
        shot = _inputs(graph, "WiWWarp")["shot"]
        patcher["correspondences"] = rewire.add(graph, "WiWCorrespondences", shot=shot, vae=sampler["vae"])
    _inputs(graph, "WiWFinish").update(detail=0, colour=0)  # the paper has no such step


def wired(
    server: Server, options: argparse.Namespace, clip: Clip, video: Path, path: str, variant: str, with_da3: bool
) -> tuple[str, str, Graph]:
    """The Save Video node, the scoring node, and all that they need."""
    graph = load_graph(WORKFLOWS / "rerender.json", server.request("/object_info"))
    if options.model == TEST_MODEL:
        stand_ins.shrink(graph)
    estimating = dict(_inputs(graph, "WiWEstimateDepth"))
    given = {"video": video, "depth": clip.depth, "depth_kind": "auto", "prompt": clip.caption, "seed": SEED}
    own = argparse.Namespace(**vars(options) | given)
    rewire.set_source(graph, server, own)
    rewire.set_sampling(graph, server, own)
    mover, shot, extras = _inputs(graph, "WiWCameraMove"), _inputs(graph, "WiWSetUpShot"), {}
    if clip.pair:
        cameras = (clip.pair / CAMERAS).read_text(encoding="utf-8-sig")
        shot["scene"] = rewire.add(graph, "QualityTrueCameras", scene=shot["scene"], cameras=cameras)
        shot["camera"] = [shot["scene"][0], 1]
        extras["truth"] = rewire.add(graph, "LoadVideo", file=server.stage(clip.pair / TRUE_VIDEO))
    else:
        for name in [name for name in mover if name.startswith("move.")]:
            del mover[name]
        mover |= PATHS[path]
        for loader in nodes_of(graph, "WiWLoadDepth"):
            loader["inputs"]["frame_count"] = options.frames
    _set_variant(graph, variant)
    saver, _ = rewire.output_graph(graph, variant == DRAFT)
    result = graph[saver]["inputs"]["video"]
    if with_da3:
        extras["estimated"] = rewire.add(graph, "WiWEstimateDepth", **estimating | {"video": result})
    scoring = {"shot": _inputs(graph, "WiWWarp")["shot"], "video": result, "lpips": not options.no_lpips}
    scorer = rewire.add(graph, "QualityScore", **scoring, **extras)[0]
    return saver, scorer, needed_by(graph, saver) | needed_by(graph, scorer)
