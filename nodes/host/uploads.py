"""The route by which tools/run.py takes back what it uploaded for a job. It takes a secret, and never a path."""

import asyncio
import contextlib
import shutil
import sys

from aiohttp import web

from ...wiw_core.uploads import REMOVE_ROUTE, upload_folder
from .files import input_path


async def _remove(request: web.Request) -> web.Response:
    try:
        folder = input_path(upload_folder((await request.json())["secret"]))
    except (ValueError, LookupError, TypeError, AttributeError):
        raise web.HTTPBadRequest(text="Give the upload's secret.") from None
    try:
        with contextlib.suppress(FileNotFoundError):  # the upload never began, or has been removed already
            await asyncio.to_thread(shutil.rmtree, folder)  # which follows no links
    except OSError as error:  # Windows keeps a file that a node still has open
        raise web.HTTPConflict(text=str(error)) from None
    return web.json_response({})


def add_upload_route() -> None:
    if server := getattr(sys.modules.get("server"), "PromptServer", None):
        server.instance.routes.post(REMOVE_ROUTE)(_remove)
