"""Run graphs in a ComfyUI: a private one, whose folders are at hand, or any that is running."""

import asyncio
import contextlib
import functools
import hashlib
import json
import os
import shutil
import sys
import threading
import uuid
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import aiohttp

from wiw_core.files import atomic_write

from ..environment import link_folder
from .graph import Graph

UPLOADS = "wiw"  # in the input folder of a server that is not ours
TEXT_MESSAGE = 3  # the host's code for a binary message that holds a node's progress text
CONNECT_SECONDS = 30
SILENT_SECONDS = 300  # a server that is loading a large model can take minutes to answer
BLOCK_BYTES = 2**20

Report = Callable[[str, dict[str, Any]], None]  # the server's messages: their type and their data


class RunError(Exception):
    """The server refused a graph, or a node failed."""


class ServerLostError(RunError):
    """The server does not answer."""


class RefusedError(RunError):
    """The server answered with an error status."""

    def __init__(self, response: aiohttp.ClientResponse, content: bytes) -> None:
        self.status, self.content = f"{response.status} {response.reason}", content
        super().__init__(f"{response.url} answered {self.status}.")


async def _raise_if_refused(response: aiohttp.ClientResponse) -> None:
    if not response.ok:
        raise RefusedError(response, await response.read())


@functools.cache
def _background_loop() -> asyncio.AbstractEventLoop:
    """Requests run here, because the calling thread may be inside an event loop already, as a `Report` is."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="ComfyUI requests", daemon=True).start()
    return loop


def _title(graph: Graph, node: str) -> str:
    return graph[node].get("_meta", {}).get("title", graph[node]["class_type"])


def files_of(source: Path) -> list[Path]:
    return sorted(each for each in source.rglob("*") if each.is_file()) if source.is_dir() else [source]


def _staged_name(source: Path) -> str:
    """The same for the same file, so that the host's cache and a stopped run's chunks are found again."""
    stamps = [(str(file.absolute()), file.stat().st_size, file.stat().st_mtime_ns) for file in files_of(source)]
    plain = (
        "".join(c if c.isalnum() or c == "-" else "_" for c in source.stem[:40]) + source.suffix[:16] * source.is_file()
    )
    return f"{hashlib.sha256(repr(stamps).encode()).hexdigest()[:10]}_{plain}"


@dataclass(frozen=True, eq=False)
class Server:
    url: str
    base: Path | None = None  # its folders, if it is private
    jobs: set[str] = field(default_factory=set)  # ours that it has queued or running

    @contextlib.asynccontextmanager
    async def _session(self, read_seconds: float | None = SILENT_SECONDS) -> AsyncIterator[aiohttp.ClientSession]:
        """aiohttp ignores the system's proxy, which must not get loopback traffic."""
        timeout = aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=read_seconds)
        try:
            async with aiohttp.ClientSession(timeout=timeout, raise_for_status=_raise_if_refused) as session:
                yield session
        except (aiohttp.ClientError, ConnectionError, asyncio.TimeoutError) as error:
            raise ServerLostError(f"ComfyUI at {self.url} does not answer ({error}).") from error

    async def _request(self, route: str, body: Any) -> Any:
        async with (
            self._session() as session,
            session.request("GET" if body is None else "POST", self.url + route, json=body) as response,
        ):
            return json.loads(await response.read() or "null")

    def request(self, route: str, body: Any = None) -> Any:
        """Get `route`, or post `body` to it as JSON, and return the JSON of the answer."""
        return asyncio.run_coroutine_threadsafe(self._request(route, body), _background_loop()).result()

    def has_gpu(self) -> bool:
        return any(device["type"] == "cuda" for device in self.request("/system_stats")["devices"])

    async def _upload(self, files: dict[Path, str]) -> None:
        async with self._session(read_seconds=None) as session:
            for file, name in files.items():
                folder, _, filename = name.rpartition("/")
                with file.open("rb") as content:
                    form = aiohttp.FormData({"subfolder": folder, "overwrite": "true"}, quote_fields=False)
                    form.add_field("image", content, filename=filename)
                    try:
                        (await session.post(f"{self.url}/upload/image", data=form)).release()
                    except RefusedError as error:
                        raise RunError(
                            f"{self.url} refused {file.name} ({error.status}). "
                            "For files over 100 MB, start it with --max-upload-size."
                        ) from error

    def stage(self, source: Path, folder: str = "input") -> str:
        """Put a file or folder where nodes can name it, without copying if possible, and return that name."""
        name = _staged_name(source)
        if self.base is None:
            if folder != "input":
                raise RunError(
                    f"{source.name} cannot be sent to {self.url}. Put it in its {folder}, and give its name."
                )
            name = f"{UPLOADS}/{name}"
            inside = {file: Path(name, file.relative_to(source)).as_posix() for file in files_of(source)}
            asyncio.run(self._upload(inside))
        elif not (target := self.base / folder / name).exists():
            with contextlib.suppress(FileExistsError):  # staged meanwhile for another clip
                if not source.is_dir():
                    _link_file(target, source)
                elif not _is_on_a_share(source):
                    link_folder(target, source)
                elif folder == "input":
                    shutil.copytree(
                        source, partial := target.with_name(uuid.uuid4().hex), copy_function=shutil.copyfile
                    )
                    partial.rename(target)
                else:
                    raise RunError(f"Windows cannot link to {source}. Give --models, and the model by its name.")
        return name

    async def _download(self, entry: dict[str, str], target: Path) -> None:
        async with self._session() as session, session.get(f"{self.url}/view", params=entry) as response:
            with target.open("wb") as file:
                async for block in response.content.iter_chunked(BLOCK_BYTES):  # raises if the answer is cut short
                    file.write(block)

    def fetch(self, entry: dict[str, str], target: Path) -> None:
        """Copy a file that a node saved."""
        with atomic_write(target) as partial:
            asyncio.run(self._download(entry, partial))

    def _queue(self, graph: Graph, client: str) -> str:
        try:
            answer = self.request("/prompt", {"prompt": graph, "client_id": client})
        except RefusedError as error:
            answer = json.loads(error.content)
        problems = [
            f"{_title(graph, node)}: {problem['message']} ({problem['details']})"
            for node, found in answer.get("node_errors", {}).items()
            for problem in found["errors"]
        ]
        if problems or "error" in answer:
            raise RunError("\n".join(problems) or answer["error"]["message"])
        return answer["prompt_id"]

    async def _follow(self, graph: Graph, report: Report) -> str:
        client = uuid.uuid4().hex
        async with (
            self._session(read_seconds=None) as session,
            session.ws_connect(
                f"{self.url}/ws?clientId={client}", heartbeat=SILENT_SECONDS, max_msg_size=0
            ) as messages,
        ):
            self.jobs.add(job := self._queue(graph, client))
            async for message in messages:
                if message.type == aiohttp.WSMsgType.TEXT:
                    kind, data = (message.json()[key] for key in ("type", "data"))
                    if kind == "executing" and data["node"] is None and data.get("prompt_id") == job:
                        self.jobs.discard(job)
                        return job
                    report(kind, data)
                elif message.type == aiohttp.WSMsgType.BINARY:
                    code, length = (int.from_bytes(message.data[at : at + 4], "big") for at in (0, 4))
                    report(
                        *(
                            ("text", {"text": message.data[8 + length :].decode()})
                            if code == TEXT_MESSAGE
                            else ("preview", {})
                        )
                    )
        raise ServerLostError(f"ComfyUI at {self.url} stopped in the middle of the run. It may have run out of RAM.")

    def run(self, graph: Graph, report: Report = lambda kind, data: None) -> dict[str, Any]:
        """Queue `graph`, wait for it, and return what each of its nodes shows."""
        job = asyncio.run(self._follow(graph, report))
        result = self.request(f"/history/{job}")[job]
        for kind, data in result["status"]["messages"]:
            if kind == "execution_error":
                raise RunError(f"{_title(graph, data['node_id'])}: {data['exception_message'].strip()}")
            if kind == "execution_interrupted":
                raise RunError("The run was cancelled.")
        return result["outputs"]

    def withdraw(self) -> None:
        """Cancel our own jobs, and nobody else's."""
        with contextlib.suppress(RunError, OSError):
            if jobs := list(self.jobs):
                self.request("/queue", {"delete": jobs})
            for job in jobs:
                self.request("/interrupt", {"prompt_id": job})


def _is_on_a_share(folder: Path) -> bool:
    """Whether it is on a Windows network drive, to which a junction cannot lead."""
    return folder.resolve().drive.startswith("\\\\")


def _link_file(link: Path, source: Path) -> None:
    link.parent.mkdir(parents=True, exist_ok=True)
    try:
        # To delete a link to a read-only file, Windows has to make the user's own file writable.
        if sys.platform != "win32" or os.access(source, os.W_OK):
            return os.link(source, link)
    except FileExistsError:
        raise
    except OSError:  # another drive
        pass
    shutil.copyfile(source, partial := link.with_name(uuid.uuid4().hex))
    partial.rename(link)
