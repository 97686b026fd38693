"""A server that speaks ComfyUI's protocol and renders nothing, for tests of the command's own logic."""

import asyncio
import contextlib
import itertools
import threading

from aiohttp import web

from tools.headless.names import BY_CHOICE, NUMBERED, PASS_TAGS
from wiw_core.uploads import REMOVE_ROUTE, upload_folder


def _schema(output_node=False, **widgets):
    kinds = {str: "STRING", int: "INT"}
    required = {
        name: [value] if isinstance(value, list) else [kinds[type(value)], {"default": value}]
        for name, value in widgets.items()
    }
    return {"input": {"required": required}, "output_node": output_node}


TRIM = {"name": [], "first_frame": 0, "frame_count": 0}
SCHEMAS = {
    **{f"WiW{kind}": _schema() for kind in ("EstimateDepth", "SceneFromDepth", "Sampler", "Draft", "Finish")},
    **{kind: _schema(True, filename_prefix="") for kind in ("SaveVideo", "SaveImage", "WiWSaveTake", "WiWSaveCamera")},
    "LoadVideo": _schema(file=[]),
    "WiWLoadTake": _schema(file=[]),
    "WiWLoadDepth": _schema(**TRIM),
    "WiWLoadMask": _schema(**TRIM),
    "WiWLoadFrames": _schema(frame_rate=0, **TRIM),
    "WiWSaveShot": _schema(True, filename_prefix="wiw/shot", format=list(BY_CHOICE), passes=list(PASS_TAGS)),
}


class MockComfy:
    """Each saved file holds its own name on the server. `hook(event)` is called at "queued", and at each "view"."""

    def __init__(self):
        self.files, self.jobs, self.frames = {}, [], range(1001, 1004)
        self.hook, self.failure, self.is_down, self.cut_at = lambda event: None, "", False, ""
        self._sockets, self._history, self._count = {}, {}, itertools.count()

    def _saved(self, node):
        kind, inputs = node["class_type"], node["inputs"]
        stem = inputs["filename_prefix"].rpartition("/")[2]
        if kind == "WiWSaveShot":
            suffix, tags = BY_CHOICE[inputs["format"]].suffix, PASS_TAGS[inputs["passes"]]
            files = [f"{stem}.{each:04}{suffix}" for each in self.frames] if suffix in NUMBERED else [stem + suffix]
            files += [f"{stem}_{tag}.{each:04}.exr" for tag in tags for each in self.frames]
            return files + [f"{stem}_camera.chan"] * bool(tags)
        if inputs.get("format") == "poses.npy":
            return ["intrinsics.npy", "poses.npy"]
        endings = {"SaveVideo": [".mp4"], "WiWSaveTake": [".take.safetensors"], "WiWSaveCamera": [".chan"]}
        return [f"{stem}_{at:05}_{each}" for at, each in enumerate(endings.get(kind, [".png", ".png"]), 1)]

    async def _prompt(self, request):
        body, job = await request.json(), str(next(self._count))
        self.jobs.append((body["prompt"], dict(self.files)))
        self.hook("queued")
        outputs = {
            key: {"files": [{"filename": name, "subfolder": job, "type": "output"} for name in self._saved(node)]}
            for key, node in body["prompt"].items()
            if "filename_prefix" in node["inputs"]
        }
        failure = {"node_id": next(iter(body["prompt"])), "exception_message": self.failure}
        self._history[job] = {
            "outputs": outputs,
            "status": {"messages": [["execution_error", failure]] * bool(self.failure)},
        }
        done = {"type": "executing", "data": {"node": None, "prompt_id": job}}
        await self._sockets[body["client_id"]].send_json(done)
        return web.json_response({"prompt_id": job})

    async def _answer(self, request):
        path = request.path
        if self.is_down:
            raise web.HTTPBadGateway
        if path == "/ws":
            self._sockets[request.query["clientId"]] = socket = web.WebSocketResponse()
            await socket.prepare(request)
            async for _ in socket:
                pass
            return socket
        if path == "/prompt":
            return await self._prompt(request)
        if path == "/view":
            self.hook("view")
            if request.query["filename"] != self.cut_at:
                return web.Response(text=request.query["filename"])
            await (cut := web.StreamResponse(headers={"Content-Length": "99"})).prepare(request)
            await cut.write(b"half")
            request.transport.close()
            return cut
        if path == "/upload/image":
            form = await request.post()
            self.files[f"{form['subfolder']}/{form['image'].filename}"] = form["image"].file.read()
        elif path == REMOVE_ROUTE:
            folder = upload_folder((await request.json())["secret"])
            self.files = {name: content for name, content in self.files.items() if not name.startswith(folder)}
        answers = {"object_info": SCHEMAS, "history": self._history, "system_stats": {"devices": [{"type": "cpu"}]}}
        return web.json_response(answers.get(path.split("/")[1], {}))


@contextlib.contextmanager
def mock_comfy():
    mock, app, loop = MockComfy(), web.Application(), asyncio.new_event_loop()
    app.router.add_route("*", "/{path:.*}", mock._answer)
    loop.run_until_complete((runner := web.AppRunner(app, shutdown_timeout=0.1)).setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0).start())
    mock.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    (thread := threading.Thread(target=loop.run_forever, daemon=True)).start()
    try:
        yield mock
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
