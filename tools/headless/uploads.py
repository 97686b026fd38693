"""A note of each upload that is still on a server, so that one left by a kill or a crash is removed by a later run."""

import contextlib
import json
import os
import secrets
import socket
from collections.abc import Iterator
from pathlib import Path

import psutil

from wiw_core.files import cache_folder


def _folder() -> Path:
    return cache_folder() / "uploads"


def begin(url: str) -> str:
    """Returns the upload's secret."""
    secret = secrets.token_hex(16)
    with contextlib.suppress(OSError):  # without a note, the upload is still removed after its job
        _folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        (_folder() / secret).write_text(json.dumps([url, socket.gethostname(), os.getpid()]), encoding="utf-8")
    return secret


def forget(secret: str) -> None:
    with contextlib.suppress(OSError):
        (_folder() / secret).unlink()


def abandoned(url: str) -> Iterator[str]:
    """The secrets of uploads to `url` by commands on this machine that have ended."""
    for note in _folder().glob("*"):
        with contextlib.suppress(OSError, ValueError):  # another command is writing it, or has just removed it
            server, machine, process = json.loads(note.read_bytes())
            if (server, machine) == (url, socket.gethostname()) and not psutil.pid_exists(process):
                yield note.name
