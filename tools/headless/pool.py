"""Share many jobs among servers."""

import queue
import threading
from collections.abc import Callable, Mapping, Sequence

from .server import Server, ServerLostError

AHEAD = 2  # jobs for each server at once, so that the next is uploaded and queued while one runs
TRIES = 2  # servers that a job may take down with it


def run_all(servers: Sequence[Server], jobs: Mapping[str, Callable[[Server], str]]) -> dict[str, str]:
    """Run each job once, print what it returns, and return the errors. A lost server's jobs go to the others."""
    waiting = queue.SimpleQueue[tuple[str, set[str]]]()
    for name in jobs:
        waiting.put((name, set()))
    done: dict[str, str | None] = {}

    def work(server: Server) -> None:
        while len(done) < len(jobs):
            try:
                name, lost = waiting.get(timeout=0.1)
            except queue.Empty:
                continue
            try:
                said, done[name] = jobs[name](server), None
            except ServerLostError as error:
                print(f"{name}: {error}", flush=True)
                if len(lost := {*lost, server.url}) < TRIES:
                    waiting.put((name, lost))
                else:
                    done[name] = str(error)
                return
            except Exception as error:  # one bad clip must not stop the rest
                said = done[name] = f"error: {error}"
            print(f"[{len(done)}/{len(jobs)}] {name}: {said}", flush=True)

    workers = [threading.Thread(target=work, args=(server,), daemon=True) for _ in range(AHEAD) for server in servers]
    for worker in workers:
        worker.start()
    while alive := [worker for worker in workers if worker.is_alive()]:
        alive[0].join(0.2)  # in short waits, so that Ctrl+C is heard on Windows too
    return {name: error for name in jobs if (error := done.get(name, "no server was left to run it"))}
