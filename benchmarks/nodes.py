"""Time the nodes that need no trained model, through the real host: python -m benchmarks.nodes

The clip is the sample, enlarged and played back and forth. Encoding and sampling use the tiny test model.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from tools.headless import rewire, stand_ins
from tools.headless.graph import Graph, load_graph, needed_by, nodes_of
from tools.headless.options import WORKFLOWS
from tools.headless.private import private_server
from tools.headless.server import Server
from wiw_core.grid import Size
from wiw_core.images import resize
from wiw_core.scene.sample import sample_scene
from wiw_core.scene.video_writer import write_video

from .meters import machine

CLIPS = ((854, 480), 17), ((854, 480), 170), ((1920, 1080), 17), ((1920, 1080), 170)
SHOWN = (
    "WiWLoadDepth",
    "WiWSceneFromDepth",
    "WiWSolveCamera",
    "WiWEdit",
    "WiWCameraKeyframes",
    "WiWCameraMove",
    "WiWSetUpShot",
    "WiWDraft",
    "WiWFinish",
)


def _clip(folder: Path, size: Size, count: int) -> argparse.Namespace:
    scene = sample_scene()
    order = 72 - (torch.arange(count) % 144 - 72).abs()
    write_video(folder / "clip.mp4", (resize(scene.frames[each], size) for each in order.split(4)), scene.playback)
    np.save(folder / "depth.npy", scene.depth[order].numpy())
    return argparse.Namespace(video=folder / "clip.mp4", depth=folder / "depth.npy", depth_kind="distance")


def _node_seconds(server: Server, graph: Graph) -> dict[str, float]:
    starts: list[tuple[str, float]] = []

    def report(kind: str, data: dict) -> None:
        if kind == "executing":
            starts.append((graph[data["node"]]["class_type"], time.perf_counter()))

    server.run(graph, report)
    return {name: end - start for (name, start), (_, end) in zip(starts, [*starts[1:], ("", time.perf_counter())])}


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    columns = []
    with tempfile.TemporaryDirectory() as name:
        stand_ins.install(base := Path(name))
        with private_server(base) as server:
            schemas = server.request("/object_info")
            for size, count in CLIPS:
                options, times = _clip(base, size, count), dict[str, float]()
                for workflow, last in (
                    ("rerender", "WiWDraft"),
                    ("rerender", "WiWFinish"),
                    ("stabilize", "WiWSolveCamera"),
                    ("edit", "WiWEdit"),
                    ("keyframes", "WiWCameraKeyframes"),
                ):
                    graph = load_graph(WORKFLOWS / f"{workflow}.json", schemas)
                    given = argparse.Namespace(video=options.video, depth=None) if workflow == "stabilize" else options
                    rewire.set_source(graph, server, given)
                    stand_ins.shrink(graph)
                    key = next(key for key, node in graph.items() if node is nodes_of(graph, last)[0])
                    graph["end"] = {"class_type": "PreviewAny", "inputs": {"source": [key, 0]}}
                    times = _node_seconds(server, needed_by(graph, "end")) | times
                columns.append({node: 1000 * times[node] / count for node in SHOWN})
    print("| ms a frame |", *(f"{size[1]}p, {count} frames |" for size, count in CLIPS))
    for node in SHOWN:
        print(f"| {schemas[node]['display_name']} |", *(f"{column[node]:.0f} |" for column in columns))
    print(machine())


if __name__ == "__main__":
    main()
