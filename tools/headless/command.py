"""What tools/run.py does once its environment is ready."""

import argparse
import contextlib
import itertools
import json
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from wiw_core.whole_files import written_whole

from ..environment import ROOT, cache_folder
from . import rewire, weights
from .graph import Graph, declared_inputs, load_graph
from .options import TEST_MODEL
from .server import Report, RunError, Server, has_gpu, private_server

REMARKS = {
    "draft": "It is a DRAFT: the source warped to the new camera, with no generative model.",
    "test_noise": "The weights were tiny and random, so the picture is noise: it proves the wiring.",
}
MODEL_FOLDERS = {
    "diffusion_models": "diffusion_models\nunet",
    "text_encoders": "text_encoders\nclip",
    **{name: name for name in ("vae", "geometry_estimation", "loras", "smplx")},
}


def _models_folder(options: argparse.Namespace) -> Path:
    return options.models or (options.comfyui or cache_folder()) / "models"


@contextlib.contextmanager
def _server(options: argparse.Namespace) -> Iterator[Server]:
    with tempfile.TemporaryDirectory(prefix="wiw-") as name:
        base = Path(name)
        if options.model == TEST_MODEL:
            from . import stand_ins

            stand_ins.install(base)
            paths = {}
        else:
            paths = {"models": {"base_path": str(_models_folder(options)), **MODEL_FOLDERS}}
        (base / "paths.yaml").write_text(json.dumps(paths, ensure_ascii=False), encoding="utf-8")  # JSON is YAML
        (user := cache_folder() / "user").mkdir(parents=True, exist_ok=True)  # holds what a stopped run resumes from
        arguments: list[str | Path] = ["--extra-model-paths-config", base / "paths.yaml", "--user-directory", user]
        with private_server(base, options.comfyui, arguments) as server:
            yield server


def _fetch_missing(graph: Graph, schemas: dict[str, Any], models: Path) -> None:
    absent = (
        node["inputs"].get(name)
        for node in graph.values()
        for name, kind, settings in declared_inputs(schemas.get(node["class_type"], {}).get("input", {}))
        if kind == "COMBO" and node["inputs"].get(name) not in settings.get("options", ())
    )
    weights.download(weights.named_in(absent), models)


def _reporter(graph: Graph) -> Report:
    def report(kind: str, data: dict[str, Any]) -> None:
        if kind == "executing" and (node := graph.get(data["node"])):
            print(f"  {node.get('_meta', {}).get('title', node['class_type'])}".ljust(24), flush=True)
        elif kind == "progress" and sys.stdout.isatty():
            print(f"    {data['value']} of {data['max']}", end="\r", flush=True)
        elif kind == "executed":
            print(*(f"    {text}\n" for text in (data["output"] or {}).get("text", ())), sep="", end="", flush=True)

    return report


def _destination(options: argparse.Namespace, label: str, fell_back: bool) -> Path:
    if options.out:
        return options.out.with_stem(f"{options.out.stem}_draft") if fell_back else options.out
    stem = "_".join(filter(None, (options.video and options.video.stem, options.workflow.stem, label)))
    names = (ROOT / "output" / f"{stem}{f'_{n}' if n > 1 else ''}.mp4" for n in itertools.count(1))
    return next(name for name in names if not name.exists())


def _render(server: Server, options: argparse.Namespace) -> None:
    schemas, models = server.request("/object_info"), _models_folder(options)
    graph = load_graph(options.workflow, schemas)
    rewire.set_source(graph, server, options)
    rewire.set_edit(graph, server, options)
    rewire.set_bodies(graph, server, options)
    rewire.set_sampling(graph, server, options)
    if options.model == TEST_MODEL:
        from . import stand_ins

        stand_ins.shrink(graph)

    fallback = "" if options.draft or options.model or has_gpu() else "there is no CUDA GPU"
    if not options.draft and not fallback:
        try:
            _fetch_missing(rewire.output_graph(graph, draft=False)[1], schemas, models)
        except weights.UnavailableError as error:
            if options.model:
                raise
            fallback = str(error)
    if fallback:
        print(f"Rendering the DRAFT instead of generating, because {fallback}.")
    draft = options.draft or bool(fallback)
    saver, graph = rewire.output_graph(graph, draft)
    if draft:
        try:
            _fetch_missing(graph, schemas, models)
        except weights.UnavailableError as error:
            raise RunError(f"{error}\nThe draft needs depth. Give your own with --depth.") from error

    made = server.output_file(server.run(graph, _reporter(graph))[saver]["images"][0])
    label = "draft" if draft else "test_noise" if options.model == TEST_MODEL else ""
    target = _destination(options, label, bool(fallback))
    with written_whole(target) as partial:
        shutil.copyfile(made, partial)
    print(f"Wrote {target}")
    if label:
        print(REMARKS[label])


def run(options: argparse.Namespace) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the server is stopped too
    print(f"Starting ComfyUI for {options.workflow.name}", flush=True)
    try:
        with _server(options) as server:
            _render(server, options)
    except (RunError, weights.UnavailableError, ValueError, OSError) as error:
        raise SystemExit(f"error: {error}") from None
    except KeyboardInterrupt:
        raise SystemExit("Stopped. The same command goes on from the last finished chunk.") from None
