"""The servers that a command runs on, and the models that they need."""

import argparse
import contextlib
import json
import signal
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from tqdm import tqdm

from wiw_core.backbone.catalogue import ModelSource, named_in
from wiw_core.backbone.downloads import UnavailableError, download, is_whole, staged_bytes
from wiw_core.files import cache_folder
from wiw_core.progress import Progress

from ..environment import link_folder
from .graph import Graph, Schemas, declared_inputs
from .options import TEST_MODEL
from .private import private_server
from .server import RunError, Server, ServerLostError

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
    with tempfile.TemporaryDirectory(prefix="wiw-", ignore_cleanup_errors=True) as name:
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


def _answering(given: Sequence[Server], every: bool) -> list[Server]:
    """They are asked all at once, because a machine that is switched off takes a while not to answer."""
    lost = {}
    for server, answer in [(server, server.begin_request("/object_info/WiWSampler")) for server in given]:
        try:
            if not answer.result():
                raise RunError(f"ComfyUI at {server.url} does not have World in World installed.")
        except ServerLostError as error:
            lost[server] = str(error)
    if lost and (every or len(lost) == len(given)):
        raise ServerLostError("\n".join(lost.values()))
    for reason in lost.values():
        print(f"{reason} Going on without it.", flush=True)
    return [server for server in given if server not in lost]


@contextlib.contextmanager
def servers(options: argparse.Namespace, every: bool = False) -> Iterator[list[Server]]:
    """Those of --server that answer, which with `every` all must, or else one of our own.

    No job or upload of ours is left on them.
    """
    if not options.server:
        with own_server(options) as server:
            yield [server]
        return
    given = _answering([Server(url) for url in dict.fromkeys(options.server)], every)
    try:
        yield given
    finally:
        for server in given:
            server.withdraw()


class _DownloadBar(Progress):
    def __init__(self, bar: tqdm) -> None:
        self._bar, self._done = bar, 0.0

    def start(self, total: int) -> None:
        self._bar.total = total

    def advance(self, amount: float = 1) -> None:
        """The bar starts at the bytes of an earlier try, so that they do not count towards its speed."""
        self._done += amount
        self._bar.update(self._done - self._bar.n)


def _download_with_bar(source: ModelSource, folder: Path) -> None:
    with tqdm(desc=source.name, unit="B", unit_scale=True, initial=staged_bytes(source, folder), disable=None) as bar:
        download(source, folder, _DownloadBar(bar))


def download_all(wanted: Sequence[ModelSource], models: Path) -> None:
    """State sizes and licences, then fetch into a ComfyUI models folder."""
    if not wanted:
        return
    print(f"Downloading about {sum(each.gigabytes for each in wanted):.1f} GB from Hugging Face into {models}:")
    for each in wanted:
        print(f"  {each.name}: {each.gigabytes} GB, {each.licence}", flush=True)
    for each in wanted:
        _download_with_bar(each, models / each.folder)


def fetch_missing(graph: Graph, server: Server, options: argparse.Namespace) -> None:
    """Download the known models that `graph` names and that a private server lacks, or has only part of."""
    schemas: Schemas = server.request("/object_info")
    is_listed = {
        value: value in settings.get("options", ())
        for node in graph.values()
        for name, kind, settings in declared_inputs(schemas.get(node["class_type"], {}).get("input", {}))
        if kind == "COMBO" and isinstance(value := node["inputs"].get(name), str)
    }
    models = _models_folder(options)

    def is_cut_short(source: ModelSource) -> bool:
        uses_folder = server.base is not None and options.model != TEST_MODEL
        return uses_folder and (path := models / source.folder / source.name).exists() and not is_whole(path)

    absent = [each for each in named_in(is_listed) if not is_listed[each.name] or is_cut_short(each)]
    if absent and server.base is None:
        raise RunError(
            f"ComfyUI at {server.url} lacks {', '.join(each.name for each in absent)}. "
            "Open its page, and press Download models on a Load Model (World in World) node."
        )
    download_all(absent, models)


@contextlib.contextmanager
def plain_errors() -> Iterator[None]:
    """End with one line, and no traceback, on what the user can put right."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the server is stopped too
    try:
        yield
    except (RunError, UnavailableError, ValueError, OSError) as error:
        raise SystemExit(f"error: {error}") from None
    except KeyboardInterrupt:
        raise SystemExit("Stopped. The same command goes on from the last finished chunk.") from None
