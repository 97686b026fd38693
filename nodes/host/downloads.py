"""The routes behind the page's Download models button. They take a name from the catalogue, and nothing else."""

import asyncio
import logging
import shutil
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from aiohttp import web

from ...wiw_core.backbone.catalogue import KNOWN, ModelSource
from ...wiw_core.backbone.downloads import UnavailableError, discard, download, is_whole, staged_bytes
from ...wiw_core.progress import Progress
from .files import download_folder, find_model, fingerprint

ROUTE = "/world-in-world/models"


class _CancelledError(Exception):
    pass


@dataclass
class _Download(Progress):
    """One model's download. It has a thread of its own, so the queue keeps running and the page may be closed."""

    done: int = 0
    total: int = 0
    error: str = ""
    is_running: bool = True
    cancelled: threading.Event = field(default_factory=threading.Event)

    def start(self, total: int) -> None:
        self.total = total

    def advance(self, amount: float = 1) -> None:
        self.done += int(amount)
        self.check()

    def check(self) -> None:
        if self.cancelled.is_set():
            raise _CancelledError

    def run(self, source: ModelSource) -> None:
        try:
            download(source, download_folder(source), self)
        except _CancelledError:
            pass
        except UnavailableError as error:
            self.error = str(error)
        except Exception as error:  # nothing above this thread would tell the page
            logging.exception("World in World could not download %s.", source.name)
            self.error = f"{type(error).__name__}: {error}"
        finally:
            self.is_running = False


_downloads: dict[str, _Download] = {}
_whole: dict[Path, Any] = {}  # the fingerprint with which each model was last found whole, as the page asks often


def _is_installed(source: ModelSource) -> bool:
    if (path := find_model(source.name, source.folder)) is None:
        return False
    stamp = [fingerprint(place) for place in (path, *filter(Path.is_dir, path.glob("*"))) if place.exists()]
    if _whole.get(path) != stamp and is_whole(path):
        _whole[path] = stamp
    return _whole.get(path) == stamp


def _describe(source: ModelSource) -> dict[str, Any]:
    folder, job = download_folder(source), _downloads.get(source.name, _Download(is_running=False))
    is_running = job.is_running
    done = (is_running and job.done) or staged_bytes(source, folder)
    if is_running:
        state = "stopping" if job.cancelled.is_set() else "downloading"
    elif _is_installed(source):
        state = "installed"
    else:
        state = "paused" if done else "incomplete" if (folder / source.name).exists() else "missing"
    drive = next((place for place in (folder, *folder.parents) if place.exists()), None)
    return {
        **{key: getattr(source, key) for key in ("name", "purpose", "licence", "page")},
        "folder": f"models/{source.folder}",
        "state": state,
        "done": done,
        "total": job.total or round(source.gigabytes * 1e9),
        "free": shutil.disk_usage(drive).free if drive else 0,
        "error": "" if state == "installed" else job.error,
    }


def _start(source: ModelSource) -> None:
    if not (source.name in _downloads and _downloads[source.name].is_running) and not _is_installed(source):
        _downloads[source.name] = job = _Download()
        threading.Thread(target=job.run, args=(source,), name=f"Download {source.name}", daemon=True).start()


def _cancel(source: ModelSource) -> None:
    if job := _downloads.get(source.name):
        job.cancelled.set()


def _discard(source: ModelSource) -> None:
    discard(source, download_folder(source))
    _downloads.pop(source.name, None)


ACTIONS: dict[str, Callable[[ModelSource], None]] = {"start": _start, "cancel": _cancel, "discard": _discard}
_one_action = threading.Lock()  # so that a double click starts one download


async def _list_models(_: web.Request) -> web.Response:
    return web.json_response(await asyncio.to_thread(lambda: [_describe(source) for source in KNOWN.values()]))


async def _act(request: web.Request) -> web.Response:
    # A page of another site can post a form to this address, but it cannot post JSON without the browser's consent.
    if request.content_type != "application/json":
        raise web.HTTPUnsupportedMediaType(text="Send JSON.")
    try:
        body = await request.json()
        action, source = ACTIONS[body["action"]], KNOWN[body["name"]]
    except (ValueError, LookupError, TypeError):
        raise web.HTTPBadRequest(
            text=f"Give an action ({', '.join(ACTIONS)}) and a name ({', '.join(KNOWN)})."
        ) from None

    def act() -> None:
        with _one_action:
            action(source)

    try:
        await asyncio.to_thread(act)
    except (UnavailableError, OSError) as error:
        raise web.HTTPConflict(text=str(error)) from None
    return await _list_models(request)


def add_download_routes() -> None:
    if server := getattr(sys.modules.get("server"), "PromptServer", None):
        server.instance.routes.get(ROUTE)(_list_models)
        server.instance.routes.post(ROUTE)(_act)
