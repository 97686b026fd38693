"""Run graphs in a ComfyUI: a private one, whose folders are at hand, or any that is running."""

import asyncio
import contextlib
import functools
import json
import threading
import uuid
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import aiohttp

from wiw_core.files import atomic_write
from wiw_core.uploads import REMOVE_ROUTE, upload_folder

from . import staging, uploads
from .graph import Graph, title_of
from .sources import files_of

TEXT_MESSAGE = 3  # the host's code for a binary message that holds a node's progress text
CONNECT_SECONDS = 30
SILENT_SECONDS = 300  # a server that is loading a large model can take minutes to answer
BLOCK_BYTES = 2**20
GATEWAY_ERRORS = (502, 503, 504)  # what a proxy or a tunnel answers for a server that is down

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
    if response.status in GATEWAY_ERRORS:
        raise ConnectionError(f"{response.status} {response.reason}")
    if not response.ok:
        raise RefusedError(response, await response.read())


@functools.cache
def _background_loop() -> asyncio.AbstractEventLoop:
    """Requests run here, because the calling thread may be inside an event loop already, as a `Report` is."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="ComfyUI requests", daemon=True).start()
    return loop


@dataclass(frozen=True, eq=False)
class Server:
    url: str
    base: Path | None = None  # its folders, if it is private
    jobs: set[str] = field(default_factory=set)  # ours that it has queued or running
    secrets: set[str] = field(default_factory=set)  # of our uploads that are on it
    staged: dict[str, dict[Path, str]] = field(default_factory=dict)  # for each name, the files to upload and theirs
    withdrawn: threading.Event = field(default_factory=threading.Event)  # other threads must send it nothing more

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

    def begin_request(self, route: str, body: Any = None) -> Future[Any]:
        return asyncio.run_coroutine_threadsafe(self._request(route, body), _background_loop())

    def request(self, route: str, body: Any = None) -> Any:
        """Get `route`, or post `body` to it as JSON, and return the JSON of the answer."""
        return self.begin_request(route, body).result()

    def has_gpu(self) -> bool:
        return any(device["type"] == "cuda" for device in self.request("/system_stats")["devices"])

    def _require_wanted(self) -> None:
        if self.withdrawn.is_set():
            raise ServerLostError("The command was stopped.")

    async def _upload(self, files: dict[Path, str]) -> None:
        async with self._session(read_seconds=None) as session:
            for file, name in files.items():
                self._require_wanted()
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

    def stage(self, source: Path, folder: str = "input", files: Sequence[Path] = ()) -> str:
        """The name by which a graph can load a file, a pattern or a folder, of which only `files` may matter.

        A server that is not private gets them with each job that names them.
        """
        name = staging.staged_name(source, files := files or files_of(source))
        if self.base is None:
            if folder != "input":
                raise RunError(
                    f"{source.name} cannot be sent to {self.url}. Put it in its {folder}, and give its name."
                )
            root = source if source.exists() else source.parent
            self.staged[name] = {file: Path(name, file.relative_to(root)).as_posix() for file in files}
        elif not (target := self.base / folder / name).exists():
            if folder != "input" and source.is_dir() and staging.is_on_a_share(source):
                raise RunError(f"Windows cannot link to {source}. Give --models, and the model by its name.")
            staging.link(target, source, files)
        return name

    def _send(self, graph: Graph, secret: str) -> Graph:
        """Upload the staged files that `graph` names into a new folder, and return a graph that names those."""
        folder, names = upload_folder(secret), self._staged_in(graph)
        asyncio.run(self._upload({file: f"{folder}/{to}" for name in names for file, to in self.staged[name].items()}))

        def moved(inputs: dict[str, Any]) -> dict[str, Any]:
            return {name: f"{folder}/{value}" if value in names else value for name, value in inputs.items()}

        return {key: node | {"inputs": moved(node["inputs"])} for key, node in graph.items()}

    def _staged_in(self, graph: Graph) -> list[str]:
        values = (value for node in graph.values() for value in node["inputs"].values())
        return [value for value in values if isinstance(value, str) and value in self.staged]

    def _remove_upload(self, secret: str) -> None:
        try:
            self.request(REMOVE_ROUTE, {"secret": secret})
            if not (self.withdrawn.is_set() and secret in self.secrets):  # a thread may still be sending one more file
                uploads.forget(secret)
        except RefusedError as error:
            print(f"{self.url} did not remove input/{upload_folder(secret)} ({error.status}).", flush=True)
        self.secrets.discard(secret)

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
        self._require_wanted()
        try:
            answer = self.request("/prompt", {"prompt": graph, "client_id": client})
        except RefusedError as error:
            answer = json.loads(error.content)
        problems = [
            f"{title_of(graph[node])}: {problem['message']} ({problem['details']})"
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
        """Queue `graph`, wait for it, and return what each of its nodes shows. What was uploaded for it is removed."""
        if not self._staged_in(graph):
            return self._run(graph, report)
        self.secrets.add(secret := uploads.begin(self.url))
        try:
            return self._run(self._send(graph, secret), report)
        except (ServerLostError, KeyboardInterrupt):
            secret = ""  # the job may still be running, so `withdraw` removes its files after cancelling it
            raise
        finally:
            if secret:
                with contextlib.suppress(ServerLostError):
                    self._remove_upload(secret)

    def _run(self, graph: Graph, report: Report) -> dict[str, Any]:
        job = asyncio.run(self._follow(graph, report))
        result = self.request(f"/history/{job}")[job]
        for kind, data in result["status"]["messages"]:
            if kind == "execution_error":
                raise RunError(f"{title_of(graph[data['node_id']])}: {data['exception_message'].strip()}")
            if kind == "execution_interrupted":
                raise RunError("The run was cancelled.")
        return result["outputs"]

    def withdraw(self) -> None:
        """Cancel our own jobs, and nobody else's. Then remove our uploads, and any that a killed command left."""
        self.withdrawn.set()
        with contextlib.suppress(RunError, OSError):
            if jobs := list(self.jobs):
                self.request("/queue", {"delete": jobs})
            for job in jobs:
                self.request("/interrupt", {"prompt_id": job})
            for secret in [*self.secrets, *uploads.abandoned(self.url)]:
                self._remove_upload(secret)
