"""What tools/run.py does once its environment is ready."""

import argparse
import functools
import itertools
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wiw_core.backbone.downloads import UnavailableError

from ..environment import ROOT
from . import batch, rewire
from .graph import Graph, load_graph, nodes_of
from .options import TEST_MODEL
from .overrides import apply_overrides
from .pool import run_all
from .server import Report, RunError, Server
from .session import fetch_missing, plain_errors, servers

REMARKS = {
    "draft": "It is a DRAFT: the source warped to the new camera, with no generative model.",
    "test_noise": "The weights were tiny and random, so the picture is noise: it proves the wiring.",
}


def _reporter(graph: Graph) -> Report:
    said = set[str]()

    def report(kind: str, data: dict[str, Any]) -> None:
        if kind == "executing" and (node := graph.get(data["node"])):
            print(f"  {node.get('_meta', {}).get('title', node['class_type'])}".ljust(24), flush=True)
        elif kind == "progress" and sys.stdout.isatty():
            print(f"    {data['value']} of {data['max']}", end="\r", flush=True)
        elif kind in ("text", "executed"):
            texts = [data["text"]] if kind == "text" else (data["output"] or {}).get("text", ())
            for line in (line for text in texts for line in text.splitlines() if line not in said):
                said.add(line)
                print(f"    {line}", flush=True)

    return report


def _graph(server: Server, options: argparse.Namespace) -> Graph:
    schemas = server.request("/object_info")
    graph = load_graph(options.workflow, schemas)
    # --set goes in first, so that the other options see the clip or lens that it gives, and again last, to win.
    early = [each for each in options.overrides if nodes_of(graph, each.node_type)]
    apply_overrides(graph, schemas, early, server.stage)
    rewire.set_source(graph, server, options, estimate=any(each.node_type == "WiWEstimateDepth" for each in early))
    replaced = [each for each in early if not nodes_of(graph, each.node_type)]
    if lost := [each for each in replaced if each.name not in rewire.KEPT_WITH_DEPTH]:
        raise ValueError(f"{lost[0]} would do nothing, because --depth replaces that node with WiWSceneFromDepth.")
    for change in (rewire.set_mask, rewire.set_edit, rewire.set_bodies, rewire.set_sampling):
        change(graph, server, options)
    if options.model == TEST_MODEL:
        from . import stand_ins

        stand_ins.shrink(graph)
    apply_overrides(graph, schemas, [each for each in options.overrides if each not in replaced], server.stage)
    return graph


def _label(running: Sequence[Server], options: argparse.Namespace) -> str:
    """Fetch the models, and settle what will be made: a "draft", "test_noise", or with no label a real take."""
    graphs = [(server, _graph(server, options)) for server in running]
    can_generate = options.draft or options.model or all(server.has_gpu() for server in running)
    fallback = "" if can_generate else "there is no CUDA GPU"
    if not options.draft and not fallback:
        try:
            for server, graph in graphs:
                fetch_missing(rewire.output_graph(graph, draft=False)[1], server, options)
            return "test_noise" if options.model == TEST_MODEL else ""
        except UnavailableError as error:
            if options.model:
                raise
            fallback = str(error)
    if fallback:
        print(f"Rendering the DRAFT instead of generating, because {fallback}.")
    try:
        for server, graph in graphs:
            fetch_missing(rewire.output_graph(graph, draft=True)[1], server, options)
    except UnavailableError as error:
        raise RunError(f"{error}\nThe draft needs depth. Give your own with --depth.") from error
    return "draft"


def _unused(file: Path) -> Path:
    names = itertools.chain([file], (file.with_stem(f"{file.stem}_{number}") for number in itertools.count(2)))
    return next(name for name in names if not name.exists())


def _destination(options: argparse.Namespace, label: str) -> Path:
    if options.out:
        fell_back = label == "draft" and not options.draft
        return options.out.with_stem(f"{options.out.stem}_draft") if fell_back else options.out
    stem = "_".join(filter(None, (options.video and options.video.stem, options.workflow.stem, label)))
    return _unused(ROOT / "output" / f"{stem}.mp4")


def _deliver(server: Server, made: dict[str, str], target: Path) -> None:
    try:
        server.fetch(made, target)
    except PermissionError:  # Windows will not replace a file that a player has open, and the render must not be lost
        if not target.exists():
            raise
        print(f"{target} is in use or read-only, and stays as it is.")
        server.fetch(made, target := _unused(target))
    print(f"Wrote {target}")


def _one(server: Server, options: argparse.Namespace) -> str:
    label = _label([server], options)
    saver, graph = rewire.output_graph(_graph(server, options), label == "draft")
    for unused in (each for each in options.overrides if not nodes_of(graph, each.node_type)):
        if unused.name not in rewire.KEPT_WITH_DEPTH:
            print(f"{unused} has no effect: this video is made without that node.")
    made = server.run(graph, _reporter(graph))[saver]["images"][0]
    _deliver(server, made, _destination(options, label))
    return label


def _of_many(options: argparse.Namespace, label: str, result: batch.Result, server: Server) -> str:
    saver, graph = rewire.output_graph(_graph(server, options), label == "draft")
    result.begin()
    server.fetch(server.run(graph)[saver]["images"][0], result.target)
    return f"wrote {result.target}"


def _many(running: Sequence[Server], clips: Sequence[argparse.Namespace], options: argparse.Namespace) -> str:
    label = _label(running, clips[0])
    folder = options.out or ROOT / "output" / f"{options.video.name}_{options.workflow.stem}"
    results = [batch.Result(folder / f"{'_'.join(filter(None, (each.video.stem, label)))}.mp4", each) for each in clips]
    jobs = {
        each.video.name: functools.partial(_of_many, each, label, result)
        for each, result in zip(clips, results)
        if not result.is_finished()
    }
    print(f"{len(clips) - len(jobs)} of {len(clips)} clips are finished already in {folder}", flush=True)
    if failed := run_all(running, jobs):
        raise RunError(
            f"{len(failed)} of {len(clips)} clips failed: {', '.join(failed)}. The same command tries only those."
        )
    return label


def run(options: argparse.Namespace) -> None:
    with plain_errors():
        many = options.video and options.video.is_dir()
        clips = [batch.options_for(clip, options) for clip in batch.find_clips(options.video)] if many else []
        print(f"{'Calling' if options.server else 'Starting'} ComfyUI for {options.workflow.name}", flush=True)
        with servers(options) as running:
            label = _many(running, clips, options) if many else _one(running[0], options)
    if label:
        print(REMARKS[label])
