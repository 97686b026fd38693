"""A stand-in GPU: a second torch device that computes on the CPU and refuses what a real GPU refuses.

Importing this package changes nothing. A ComfyUI that has it in `custom_nodes` takes the device for its GPU.
"""

from typing import Any


def comfy_entrypoint() -> Any:
    import folder_paths
    from comfy_api.latest import ComfyExtension

    from . import host
    from .modes import Card

    class NoNodes(ComfyExtension):
        async def get_node_list(self) -> list[Any]:
            return []

    host.install(Card.read(folder_paths.base_path))
    return NoNodes()
