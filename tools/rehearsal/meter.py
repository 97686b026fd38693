"""Run tools/run.py, and record the time and RAM that each of its nodes takes."""

import contextlib
import os
import re
import subprocess
import sys
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field

import psutil

from ..environment import ROOT

SAMPLE_SECONDS = 0.05
NODE_LINE = re.compile(r"  ([^\s:][^:]*|Prompt: .*)")  # the command prints each node's title two spaces in


@dataclass
class Stage:
    """Bytes and seconds are summed over the command and its server."""

    title: str
    first_allocated: int = 0
    peak_allocated: int = 0  # resident, less the pages mapped from files, which the system can drop
    peak_resident: int = 0
    cpu_seconds: float = 0
    lines: list[str] = field(default_factory=list)


def _watch(command: psutil.Process, stages: list[Stage], finished: threading.Event) -> None:
    used: dict[int, float] = {}
    while not finished.wait(SAMPLE_SECONDS):
        with contextlib.suppress(psutil.Error):
            stage, processes = stages[-1], [command, *command.children(recursive=True)]
            memories = [process.memory_info() for process in processes]
            # Only Linux reports mapped pages apart from the rest.
            allocated = sum(memory.rss - getattr(memory, "shared", 0) for memory in memories)
            stage.first_allocated = stage.first_allocated or allocated
            stage.peak_allocated = max(stage.peak_allocated, allocated)
            stage.peak_resident = max(stage.peak_resident, sum(memory.rss for memory in memories))
            for process in processes:
                seconds = sum(process.cpu_times()[:2])
                stage.cpu_seconds += seconds - used.get(process.pid, 0)
                used[process.pid] = seconds


def metered_run(arguments: Sequence[str], environment: dict[str, str]) -> tuple[int, list[Stage]]:
    """The command's exit status and its stages. Its output is passed through."""
    stages, finished = [Stage("Start and download")], threading.Event()
    line = [sys.executable, str(ROOT / "tools" / "run.py"), *arguments]
    variables = {**os.environ, **environment, "PYTHONUTF8": "1"}
    with subprocess.Popen(line, env=variables, stdout=subprocess.PIPE, encoding="utf-8") as command:
        threading.Thread(target=_watch, args=(psutil.Process(command.pid), stages, finished), daemon=True).start()
        try:
            for text in command.stdout or ():
                print(text, end="", flush=True)
                if node := NODE_LINE.fullmatch(text.rstrip()):
                    stages.append(Stage(node[1]))
                else:
                    stages[-1].lines.append(text.strip())
            return command.wait(), stages
        finally:
            finished.set()
            command.terminate()
