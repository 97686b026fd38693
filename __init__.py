"""World in World for ComfyUI. Nothing is imported here, so that tools can read this folder without the host."""

from typing import Any

WEB_DIRECTORY = "web"


async def comfy_entrypoint() -> Any:
    import logging

    try:
        from .nodes import WiWExtension
    except Exception:
        # The host would log this without its traceback.
        logging.exception("World in World did not load. Run its install.py with ComfyUI's Python.")
        raise
    return WiWExtension()
