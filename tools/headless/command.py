"""What tools/run.py does once its environment is ready."""

import argparse
import functools
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from wiw_core.backbone.downloads import UnavailableError

from ..environment import ROOT
from . import batch, outputs, rewire
from .clips import describe_skipped, find_clips
from .delivery import deliver
from .graph import Graph, Schemas, load_graph, nodes_of, title_of
from .guard import Inputs
from .names import H264, NUMBERED, OUT_FORMS, Name
from .options import TEST_MODEL, names_a_file
from .outputs import DRAFT_TAG, Output
from .overrides import apply_overrides
from .pool import TRIES, run_all
from .server import Report, RunError, Server, ServerLostError
from .session import fetch_missing, plain_errors, servers
from .sources import frames_of, stem_of

REMARKS = {
    "draft": "It is a DRAFT: the source warped to the new camera, with no generative model.",
    "test_noise": "The weights were tiny and random, so the picture is noise: it proves the wiring.",
}


def _reporter(graph: Graph) -> Report:
    said = set[str]()

    def report(kind: str, data: dict[str, Any]) -> None:
        if kind == "executing" and (node := graph.get(data["node"])):
            print(f"  {title_of(node)}".ljust(24), flush=True)
        elif kind == "progress" and sys.stdout.isatty():
            print(f"    {data['value']} of {data['max']}", end="\r", flush=True)
        elif kind in ("text", "executed"):
            texts = [data["text"]] if kind == "text" else (data["output"] or {}).get("text", ())
            for line in (line for text in texts for line in text.splitlines() if line not in said):
                said.add(line)
                print(f"    {line}", flush=True)

    return report


def _graph(server: Server, options: argparse.Namespace, schemas: Schemas | None = None) -> Graph:
    schemas = schemas or server.request("/object_info")
    graph = load_graph(options.workflow, schemas)
    # --set goes in first, so that the other options see the clip or lens that it gives, and again last, to win.
    early = [each for each in options.overrides if nodes_of(graph, each.node_type)]
    apply_overrides(graph, schemas, early, server.stage)
    rewire.set_source(graph, server, options, estimate=any(each.node_type == "WiWEstimateDepth" for each in early))
    replaced = [each for each in early if not nodes_of(graph, each.node_type)]
    if lost := [each for each in replaced if each.node_type in ("LoadVideo", "WiWLoadFrames")]:
        raise ValueError(f"{lost[0]} would do nothing, because --video replaces that node with another loader.")
    if lost := [each for each in replaced if each.name not in rewire.KEPT_WITH_DEPTH]:
        raise ValueError(f"{lost[0]} would do nothing, because --depth replaces that node with WiWSceneFromDepth.")
    for change in (rewire.set_mask, rewire.set_edit, rewire.set_bodies, rewire.set_sampling):
        change(graph, server, options)
    rewire.add_defaults(graph, schemas)
    outputs.set_format(graph, schemas, options)
    if options.model == TEST_MODEL:
        from . import stand_ins

        stand_ins.shrink(graph)
    apply_overrides(graph, schemas, [each for each in options.overrides if each not in replaced], server.stage)
    return graph


class _Plan(NamedTuple):
    made: list[Output]
    graph: Graph  # what is run
    whole: Graph  # with the nodes that this run leaves out, whose files are the user's all the same


def _plan(server: Server, options: argparse.Namespace, draft: bool) -> _Plan:
    whole = _graph(server, options, schemas := server.request("/object_info"))
    return _Plan(*outputs.plan(whole, schemas, options, draft), whole)


def _label(running: Sequence[Server], options: argparse.Namespace) -> str:
    """Fetch the models, and settle what will be made: a "draft", "test_noise", or with no label a real take."""
    can_generate = options.draft or options.model or all(server.has_gpu() for server in running)
    fallback = "" if can_generate else "there is no CUDA GPU"
    if not options.draft and not fallback:
        try:
            for server in running:
                fetch_missing(_plan(server, options, draft=False).graph, server, options)
            return "test_noise" if options.model == TEST_MODEL else ""
        except UnavailableError as error:
            if options.model:
                raise
            fallback = str(error)
    if fallback:
        print(f"Rendering the DRAFT instead of generating, because {fallback}.")
    try:
        for server in running:
            fetch_missing(_plan(server, options, draft=True).graph, server, options)
    except UnavailableError as error:
        raise RunError(f"{error}\nThe draft needs depth. Give your own with --depth.") from error
    return "draft"


def _name_in(folder: Path, stem: str, made: Sequence[Output]) -> Name:
    """The main result's name, where the command chooses it. Frames get a folder of their own."""
    suffix = made[0].suffix if made[0].suffix and not made[0].tag else H264.suffix
    return Name(folder / stem if suffix in NUMBERED else folder, stem, H264.suffix).with_suffix(suffix)


def _names(made: Sequence[Output], main: Name) -> list[Name]:
    return [name for output in made for name in output.names(main)]


def _destination(options: argparse.Namespace, label: str, made: Sequence[Output]) -> Name:
    if options.out:
        return Name.parse(options.out).tagged(DRAFT_TAG if label == "draft" and not options.draft else "")
    stem = "_".join(filter(None, (options.video and stem_of(options.video), options.workflow.stem, label)))

    def main(name: Name) -> Name:
        return _name_in(name.folder, name.stem, made)

    return main(Name(ROOT / "output", stem, "").unused(lambda name: any(map(Name.existing, _names(made, main(name))))))


def _one(server: Server, options: argparse.Namespace) -> str:
    label = _label([server], options)
    made, graph, whole = _plan(server, options, label == "draft")
    for unused in (each for each in options.overrides if not nodes_of(graph, each.node_type)):
        if unused.name not in rewire.KEPT_WITH_DEPTH:
            print(f"{unused} has no effect: this video is made without that node.")
    inputs = Inputs([options], whole, on_server=server.base is None)
    for name in _names(made, _destination(options, label, made)):
        inputs.protect_from(name)
    shown = server.run(graph, _reporter(graph))
    # A default name is chosen again, because another command may have taken it meanwhile.
    print(*deliver(server, shown, made, _destination(options, label, made), inputs), sep="\n")
    return label


def _on_any(running: Sequence[Server], options: argparse.Namespace) -> str:
    *earlier, last = running[:TRIES]
    for server in earlier:
        try:
            return _one(server, options)
        except ServerLostError as error:
            print(f"{error} Trying the next server.", flush=True)
    return _one(last, options)


def _of_many(options: argparse.Namespace, label: str, result: batch.Result, inputs: Inputs, server: Server) -> str:
    made, graph, _ = _plan(server, options, label == "draft")
    shown = server.run(graph)
    result.begin()
    said = deliver(server, shown, made, result.name, inputs)
    result.finish()
    return "\n    ".join(said)


def _check_names(clips: Sequence[argparse.Namespace], names: Sequence[Sequence[Name]], inputs: Inputs) -> None:
    """No clip's result may overwrite an input, or another's: the second video of a.mp4 may be called a_b.mp4."""
    owners: dict[str, Path] = {}
    for clip, own in zip(clips, names):
        for name in own:
            inputs.protect_from(name)
            if (owner := owners.setdefault(str(name.path).casefold(), clip.video)) != clip.video:
                raise ValueError(f"{owner.name} and {clip.video.name} would both give {name.path.name}. Rename one.")


def _many(running: Sequence[Server], clips: Sequence[argparse.Namespace], options: argparse.Namespace) -> str:
    first = clips[0]  # every clip's graph has the same shape
    label = _label(running, first)
    made, _, whole = _plan(running[0], first, label == "draft")
    folder = options.out or ROOT / "output" / f"{options.video.name}_{options.workflow.stem}"
    mains = [_name_in(folder, "_".join(filter(None, (stem_of(each.video), label))), made) for each in clips]
    inputs = Inputs(clips, whole, on_server=running[0].base is None)
    _check_names(clips, [_names(made, main) for main in mains], inputs)
    results = [batch.Result(main.path, each) for main, each in zip(mains, clips)]
    jobs = {
        each.video.name: functools.partial(_of_many, each, label, result, inputs)
        for each, result in zip(clips, results)
        if not result.is_finished()
    }
    print(f"{len(clips) - len(jobs)} of {len(clips)} clips are finished already in {folder}", flush=True)
    if failed := run_all(running, jobs):
        raise RunError(
            f"{len(failed)} of {len(clips)} clips failed: {', '.join(failed)}. The same command tries only those."
        )
    return label


def _clips(options: argparse.Namespace) -> list[argparse.Namespace]:
    """The options for each of many clips, or none for a single shot."""
    clips, skipped = find_clips(options)
    each_clip = [batch.options_for(clip, options) for clip in clips]
    for line in describe_skipped(skipped):
        print(line)
    if not clips and options.video and options.video.is_dir():
        frames_of(options.video)  # names a gap before a server is started
        if options.out and not names_a_file(options.out):
            raise ValueError(f"{options.video} holds one clip's frames, so --out must be named like {OUT_FORMS}.")
    return each_clip


def run(options: argparse.Namespace) -> None:
    with plain_errors():
        clips = _clips(options)
        print(f"{'Calling' if options.server else 'Starting'} ComfyUI for {options.workflow.name}", flush=True)
        with servers(options) as running:
            label = _many(running, clips, options) if clips else _on_any(running, options)
    if label:
        print(REMARKS[label])
