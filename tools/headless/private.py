"""Start a ComfyUI of our own."""

import contextlib
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil

from ..environment import ROOT, host_folder, link_folder
from .server import RunError, Server

START_SECONDS = 300
STOP_SECONDS = 60  # a process that holds tens of gigabytes takes a while to go


def _has_gpu() -> bool:
    import torch

    return torch.cuda.is_available()


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _stop(process: subprocess.Popen[bytes]) -> None:
    """Kill the process and all below it, and wait until they have let go of their files.

    On Windows a virtual environment's python.exe is only a launcher, whose child is the real server.
    """
    below = psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
    process.kill()
    for each in below:
        with contextlib.suppress(psutil.Error):
            each.kill()
    process.wait()
    deadline = time.monotonic() + STOP_SECONDS
    for each in below:
        with contextlib.suppress(psutil.Error):
            while each.is_running() and each.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                with contextlib.suppress(psutil.TimeoutExpired):
                    each.wait(0.05)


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
    # Windows would write the log in its own code page, which cannot hold every file's name.
    command: list[str | Path] = [sys.executable, "-X", "utf8", comfyui / "main.py"]
    command += ["--listen", "127.0.0.1", "--port", str(port)]
    command += ["--disable-api-nodes", "--disable-auto-launch", "--database-url", "sqlite:///:memory:"]
    command += ["--base-directory", base, *arguments, *([] if _has_gpu() else ["--cpu"])]
    with log.open("wb") as output:
        process = subprocess.Popen(command, cwd=comfyui, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        deadline, loaded = time.monotonic() + START_SECONDS, None
        while loaded is None and process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.1)
            with contextlib.suppress(OSError, RunError):
                loaded = server.request("/object_info/WiWSampler")
        if not loaded:  # a pack that fails to import does not stop the server
            tail = log.read_text(encoding="utf-8", errors="replace")[-3000:]
            raise RunError(f"ComfyUI did not start with World in World loaded. The end of its log:\n{tail}")
        yield server
    finally:
        _stop(process)
