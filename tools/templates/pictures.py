"""Render each workflow's Draft of the sample as its picture and its thumbnail: python -m tools.templates.pictures"""

import argparse
import json
import tempfile
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor

from wiw_core.images import resize
from wiw_core.media.video_reader import read_video
from wiw_core.scene.sample import VIDEO

from ..environment import ROOT
from ..headless import rewire
from ..headless.graph import load_graph, needed_by, nodes_of
from ..headless.options import WORKFLOWS
from ..headless.private import private_server

# Their Drafts show little, so they get only a thumbnail: the first, middle or last frame.
PLAIN = {"revisit": 0, "shared_world": 0, "explore": 2, "extend": 2}
KEYS = [{"frame": 0}, {"frame": 36, "orbit": -14, "dolly": 0.15}, {"frame": 72, "rise": 10, "dolly": 0.3, "roll": 5}]


def _strip(path: Path) -> Tensor:
    frames = read_video(path).frames
    return resize(frames[torch.tensor([0, len(frames) // 2, len(frames) - 1])], (426, 240))


def main() -> None:
    with tempfile.TemporaryDirectory() as base, private_server(Path(base)) as server:
        schemas = server.request("/object_info")
        for path in sorted(WORKFLOWS.glob("*.json")):
            graph = load_graph(path, schemas)
            rewire.set_source(graph, server, argparse.Namespace(video=None, depth=None))
            for node in nodes_of(graph, "WiWCameraKeyframes"):
                node["inputs"]["path"] = json.dumps({"keys": KEYS})
            for node in nodes_of(graph, "WiWStabilizeCamera"):  # the sample is smooth already
                node["inputs"]["mode"] = "lock off"
            if path.stem == "revisit":
                bank = next(key for key, node in graph.items() if node["class_type"] == "WiWHistoryBank")
                server.fetch(server.run(needed_by(graph, bank))[bank]["images"][0], ROOT / "docs/pictures/history.png")
            saver, graph = rewire.output_graph(graph, draft=True)
            server.fetch(server.run(graph)[saver]["images"][0], video := Path(base) / "draft.mp4")
            draft = _strip(video)
            sheet = torch.cat([torch.cat(list(row), dim=1) for row in (_strip(VIDEO), draft)])
            if path.stem not in PLAIN:
                Image.fromarray(sheet.numpy()).save(ROOT / "docs" / "pictures" / f"{path.stem}.jpg", quality=85)
            Image.fromarray(draft[PLAIN.get(path.stem, 1)].contiguous().numpy()).save(
                path.with_suffix(".jpg"), quality=85
            )


if __name__ == "__main__":
    main()
