"""A mock of the Hugging Face hub on loopback. It serves the folder ROOT/OWNER/NAME as the repository OWNER/NAME."""

import contextlib
import hashlib
import json
import re
import threading
import urllib.parse
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

BLOCK_BYTES = 2**18


def checksum(file: Path) -> str:
    """The file's SHA-256, which is kept in a hidden file beside it so that gigabytes are hashed only once."""
    kept = file.with_name(f".{file.name}.sha256")
    if not kept.exists() or kept.stat().st_mtime_ns <= file.stat().st_mtime_ns:
        digest = hashlib.sha256()
        with file.open("rb") as opened:
            while block := opened.read(BLOCK_BYTES):
                digest.update(block)
        kept.write_text(digest.hexdigest(), encoding="ascii")
    return kept.read_text(encoding="ascii")


class Hub(ThreadingHTTPServer):
    def __init__(self, root: Path) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root, self.url = root, f"http://127.0.0.1:{self.server_port}"
        self.requests: list[str] = []
        self.starts: list[int] = []  # the byte at which each answer with a file began
        self.sent_bytes = 0
        self.honours_ranges = True
        # Sees each block and its offset before it is sent. It may wait, change the block, or raise ConnectionError.
        self.on_block: Callable[[bytes, int], bytes] = lambda block, offset: block

    @property
    def environment(self) -> dict[str, str]:
        """The variables that point huggingface_hub here, with no proxy between and none of the user's tokens."""
        switches = {"HF_HUB_OFFLINE": "0", "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}
        return {"HF_ENDPOINT": self.url, "no_proxy": "127.0.0.1", "NO_PROXY": "127.0.0.1", **switches}

    def files(self, repository: str) -> dict[str, Path]:
        folder = self.root / repository
        return {file.relative_to(folder).as_posix(): file for file in sorted(folder.rglob("[!.]*")) if file.is_file()}


class _Handler(BaseHTTPRequestHandler):
    server: Hub

    def log_message(self, *_: Any) -> None:
        pass

    def _begin(self, status: int, length: int = 0, **headers: str) -> None:
        self.send_response(status)
        for name, value in {"Content_Length": str(length), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def _send_listing(self, files: dict[str, Path]) -> None:
        entries: list[dict[str, Any]] = []
        for path, file in files.items():
            size, content = file.stat().st_size, checksum(file)
            large = {"lfs": {"oid": content, "size": size, "pointerSize": 135}} if file.suffix != ".json" else {}
            entries.append({"type": "file", "path": path, "size": size, "oid": content[:40], **large})
        self._begin(200, len(body := json.dumps(entries).encode()), Content_Type="application/json")
        self.wfile.write(body)

    def _send_file(self, file: Path) -> None:
        size, asked = file.stat().st_size, re.fullmatch(r"bytes=(\d+)-", self.headers.get("Range", ""))
        if asked and self.server.honours_ranges:
            self._begin(206, size - (offset := int(asked[1])), Content_Range=f"bytes {offset}-{size - 1}/{size}")
        else:
            self._begin(200, size - (offset := 0))
        self.server.starts.append(offset)
        with file.open("rb") as opened, contextlib.suppress(ConnectionError):
            opened.seek(offset)
            while block := opened.read(BLOCK_BYTES):
                self.wfile.write(self.server.on_block(block, offset))
                offset += len(block)
                self.server.sent_bytes += len(block)

    def do_GET(self) -> None:
        self.server.requests.append(path := urllib.parse.unquote(urllib.parse.urlsplit(self.path).path))
        repository = r"([\w-]+/\w[\w.-]*)"
        if (match := re.fullmatch(rf"/api/models/{repository}/tree/\w+", path)) and self.server.files(match[1]):
            self._send_listing(self.server.files(match[1]))
        elif match := re.fullmatch(rf"/{repository}/resolve/\w+/(.+)", path):  # the hub redirects to its storage
            self._begin(302, Location=urllib.parse.quote(f"/storage/{match[1]}/{match[2]}"))
        elif (match := re.fullmatch(rf"/storage/{repository}/(.+)", path)) and match[2] in self.server.files(match[1]):
            self._send_file(self.server.files(match[1])[match[2]])
        else:
            self._begin(404)


@contextlib.contextmanager
def mock_hub(root: Path) -> Iterator[Hub]:
    with Hub(root) as hub:
        threading.Thread(target=hub.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()
