"""Start a private ComfyUI, and run graphs in one."""

import asyncio
import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import aiohttp

from ..environment import ROOT, host_folder, link_folder
from .graph import Graph

START_SECONDS = 300
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))  # a system proxy must not get loopback traffic

Report = Callable[[str, dict[str, Any]], None]  # the server's messages: their type and their data


class RunError(Exception):
    """The server refused a graph, or a node failed."""


def _title(graph: Graph, node: str) -> str:
    return graph[node].get("_meta", {}).get("title", graph[node]["class_type"])


@dataclass(frozen=True)
class Server:
    url: str
    base: Path

    def request(self, route: str, body: Any = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + route, data, {"Content-Type": "application/json"})
        with _direct.open(request, timeout=120) as response:
            return json.loads(response.read() or "null")

    def stage(self, source: Path, folder: str = "input") -> str:
        """Put a file or folder where nodes can name it, without copying if possible, and return that name."""
        name = f"{uuid.uuid4().hex[:6]}_{''.join(c if c.isalnum() or c in '.-' else '_' for c in source.name)}"
        target = self.base / folder / name
        if source.is_dir():
            link_folder(target, source)
        else:
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                os.link(source, target)
            except OSError:  # another drive
                shutil.copyfile(source, target)
        return name

    def output_file(self, entry: dict[str, str]) -> Path:
        return self.base / entry["type"] / entry["subfolder"] / entry["filename"]

    def _queue(self, graph: Graph, client: str) -> str:
        try:
            answer = self.request("/prompt", {"prompt": graph, "client_id": client})
        except urllib.error.HTTPError as error:
            answer = json.loads(error.read())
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
            aiohttp.ClientSession() as session,
            session.ws_connect(f"{self.url}/ws?clientId={client}") as messages,
        ):
            job = self._queue(graph, client)
            async for message in messages:
                if message.type != aiohttp.WSMsgType.TEXT:
                    report("preview", {})
                    continue
                kind, data = (message.json()[key] for key in ("type", "data"))
                if kind == "executing" and data["node"] is None and data.get("prompt_id") == job:
                    return job
                report(kind, data)
        raise RunError("ComfyUI stopped in the middle of the run. It may have run out of RAM.")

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


def has_gpu() -> bool:
    import torch

    return torch.cuda.is_available()


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def private_server(
    base: Path, comfyui: Path | None = None, arguments: Sequence[str | Path] = (), pack: Path | None = ROOT
) -> Iterator[Server]:
    """A ComfyUI on loopback that keeps its inputs, outputs and settings in `base`, with `pack` linked in."""
    comfyui = comfyui or host_folder()
    if pack:
        link_folder(base / "custom_nodes" / "world-in-world", pack)
    port, log = _free_port(), base / "comfyui.log"
    server = Server(f"http://127.0.0.1:{port}", base)
    command: list[str | Path] = [sys.executable, comfyui / "main.py", "--listen", "127.0.0.1", "--port", str(port)]
    command += ["--disable-api-nodes", "--disable-auto-launch", "--database-url", "sqlite:///:memory:"]
    command += ["--base-directory", base, *arguments, *([] if has_gpu() else ["--cpu"])]
    with log.open("wb") as output:
        process = subprocess.Popen(command, cwd=comfyui, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        deadline, loaded = time.monotonic() + START_SECONDS, None
        while loaded is None and process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.1)
            with contextlib.suppress(OSError):
                loaded = server.request("/object_info/WiWSampler")
        if not loaded:  # a pack that fails to import does not stop the server
            tail = log.read_text(encoding="utf-8", errors="replace")[-3000:]
            raise RunError(f"ComfyUI did not start with World in World loaded. The end of its log:\n{tail}")
        yield server
    finally:
        process.kill()
        process.wait()
