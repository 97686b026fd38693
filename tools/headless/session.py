"""The servers that a command runs on, and the models that they need."""

import argparse
import contextlib
import json
import signal
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..environment import cache_folder, link_folder
from . import weights
from .graph import Graph, Schemas, declared_inputs
from .options import TEST_MODEL
from .private import private_server
from .server import RunError, Server

MODEL_FOLDERS = {
    "diffusion_models": "diffusion_models\nunet",
    "text_encoders": "text_encoders\nclip",
    **{name: name for name in ("vae", "geometry_estimation", "loras", "smplx")},
}


def _models_folder(options: argparse.Namespace) -> Path:
    return options.models or (options.comfyui or cache_folder()) / "models"


@contextlib.contextmanager
def own_server(options: argparse.Namespace, packs: Sequence[Path] = ()) -> Iterator[Server]:
    """With the models that `options` name, and those further node `packs`."""
    with tempfile.TemporaryDirectory(prefix="wiw-") as name:
        base, paths = Path(name), {"models": {"base_path": str(_models_folder(options)), **MODEL_FOLDERS}}
        if options.model == TEST_MODEL:
            from . import stand_ins

            stand_ins.install(base)
            paths = {}
        for pack in packs:
            link_folder(base / "custom_nodes" / pack.parent.name, pack)
        (base / "paths.yaml").write_text(json.dumps(paths, ensure_ascii=False), encoding="utf-8")  # JSON is YAML
        (user := cache_folder() / "user").mkdir(parents=True, exist_ok=True)  # holds what a stopped run resumes from
        arguments: list[str | Path] = ["--extra-model-paths-config", base / "paths.yaml", "--user-directory", user]
        with private_server(base, options.comfyui, arguments) as server:
            yield server


@contextlib.contextmanager
def servers(options: argparse.Namespace) -> Iterator[list[Server]]:
    """Those given with --server, or else one of our own. No job of ours is left on them."""
    if not options.server:
        with own_server(options) as server:
            yield [server]
        return
    given = [Server(url) for url in dict.fromkeys(options.server)]
    for server in given:
        if not server.request("/object_info/WiWSampler"):
            raise RunError(f"ComfyUI at {server.url} does not have World in World installed.")
    try:
        yield given
    finally:
        for server in given:
            server.withdraw()


def fetch_missing(graph: Graph, server: Server, options: argparse.Namespace) -> None:
    """Download the known models that `graph` names and a private server lacks."""
    schemas: Schemas = server.request("/object_info")
    absent = weights.named_in(
        node["inputs"].get(name)
        for node in graph.values()
        for name, kind, settings in declared_inputs(schemas.get(node["class_type"], {}).get("input", {}))
        if kind == "COMBO" and node["inputs"].get(name) not in settings.get("options", ())
    )
    if absent and server.base is None:
        raise RunError(f"ComfyUI at {server.url} lacks {', '.join(each.name for each in absent)}.")
    weights.download(absent, _models_folder(options))


@contextlib.contextmanager
def plain_errors() -> Iterator[None]:
    """End with one line, and no traceback, on what the user can put right."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the server is stopped too
    try:
        yield
    except (RunError, weights.UnavailableError, ValueError, OSError) as error:
        raise SystemExit(f"error: {error}") from None
    except KeyboardInterrupt:
        raise SystemExit("Stopped. The same command goes on from the last finished chunk.") from None
