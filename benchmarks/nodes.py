"""Time every node through the real host: python -m benchmarks.nodes

The clip is the sample, enlarged and played back and forth. Nodes that run a network use the tiny test models
at their small size. All the others work at the real size.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tools.headless import rewire, stand_ins
from tools.headless.graph import Graph, Schemas, load_graph, needed_by, widget_values
from tools.headless.options import WORKFLOWS
from tools.headless.private import private_server
from tools.headless.server import Server
from tools.sample import courtyard
from tools.sample.rig import figure_glb, robot_rig
from wiw_core.camera.formats.export import save_camera
from wiw_core.grid import Size
from wiw_core.images import resize
from wiw_core.media.video_writer import write_video
from wiw_core.scene.sample import sample_scene

from .meters import machine

CLIPS = ((854, 480), 17), ((854, 480), 170), ((1920, 1080), 17), ((1920, 1080), 170)
QUICK = 0.2  # seconds: a node that never takes longer is only named


def _stage(server: Server, size: Size, count: int) -> dict[str, str]:
    """Write a clip with its depth, bodies and camera, and return their names."""
    assert server.base
    (folder := server.base / "input" / f"{size[1]}_{count}").mkdir()
    scene, order = sample_scene(), 72 - (torch.arange(count) % 144 - 72).abs()
    write_video(folder / "clip.mp4", (resize(scene.frames[each], size) for each in order.split(4)), scene.playback)
    np.save(folder / "depth.npy", scene.depth[order].numpy())
    for name, dancing in (("body", False), ("dance", True)):
        rig = robot_rig(order.tolist(), dancing, detail=3.05)  # as many faces as SAM 3D Body's mesh
        (folder / f"{name}.glb").write_bytes(figure_glb(rig, courtyard.FRAME_RATE, scene.camera[order]))
    save_camera(scene.camera[order], folder / "path", "chan", courtyard.FRAME_RATE)
    return {file.stem: f"{folder.name}/{file.name}" for file in folder.iterdir()}


def _graph(schemas: Schemas, files: dict[str, str], count: int) -> Graph:
    """The rerender workflow, with each other node hung on it."""
    graph = load_graph(WORKFLOWS / "rerender.json", schemas)
    link: dict[str, list[Any]] = {node["class_type"]: [key, 0] for key, node in graph.items()}

    def add(kind: str, /, **inputs: Any) -> list[Any]:
        return rewire.add(graph, f"WiW{kind}", **widget_values(schemas[f"WiW{kind}"]["input"], iter(())) | inputs)

    video, shot, vae, take = (link[name] for name in ("LoadVideo", "WiWSetUpShot", "VAELoader", "WiWSampler"))
    graph[video[0]]["inputs"]["file"] = files["clip"]
    stand_ins.shrink(graph)
    scene = add("SceneFromDepth", video=video, depth=add("LoadDepth", name=files["depth"]), depth_kind="distance")
    for name in ("WiWCameraMove", "WiWSetUpShot"):
        graph[link[name][0]]["inputs"]["scene"] = scene
    add("SolveCamera", video=video)
    add("SceneFromImage", image=video, frames=count)
    add("Edit", scene=scene, edited_frame=rewire.add(graph, "LoadImage", image=rewire.SAMPLE_EDIT))
    for kind in ("CameraKeyframes", "StabilizeCamera", "Retime", "Extend"):
        add(kind, scene=scene)
    add("LoadCamera", scene=scene, file=files["path"])
    add("SaveCamera", shot=shot)
    add("Correspondences", shot=shot, vae=vae)
    shot = add("SetUpShot", scene=scene, camera=link["WiWCameraMove"])
    graph[link["WiWPreviewEvidence"][0]]["inputs"]["view"] = warp = add("Warp", shot=shot)
    add("HistoryBank", shot=shot)
    add("SaveTake", take=take)
    add("ContinueTake", take=take)
    avatar = add("FitAvatar", scene=scene, body=add("LoadBody", scene=scene, name=files["body"]))
    add("TransferMotion", scene=scene, avatar=avatar, driver=add("LoadBody", scene=scene, name=files["dance"]))

    def read(view: list[Any]) -> list[Any]:  # a view is rendered when it is read
        frames = add("GetViewFrames", view=view, shot=shot)
        graph[frames[0]]["_meta"] = {
            "title": f"{schemas[graph[view[0]]['class_type']]['display_name']}, read by Get View Frames"
        }
        return frames

    read(warp), read(add("SourceView", shot=shot))
    body = read(add("RenderAvatar", shot=shot, avatar=avatar))
    read(add("ViewFromRender", shot=shot, images=body, mask=[body[0], 1]))
    ends = [key for key, node in graph.items() if node["class_type"].startswith("WiW")]
    ends = [
        key if schemas[graph[key]["class_type"]]["output_node"] else rewire.add(graph, "PreviewAny", source=[key, 0])[0]
        for key in ends
    ]
    return {key: node for end in ends for key, node in needed_by(graph, end).items()}


def _seconds(server: Server, graph: Graph, schemas: Schemas) -> dict[str, float]:
    starts: list[tuple[dict[str, Any], float]] = []
    server.run(
        graph,
        lambda kind, data: starts.append((graph[data["node"]], time.perf_counter())) if kind == "executing" else None,
    )
    return {
        node.get("_meta", {}).get("title", schemas[node["class_type"]]["display_name"]): end - start
        for (node, start), end in zip(starts, [*(start for _, start in starts[1:]), time.perf_counter()])
        if node["class_type"].startswith("WiW")
    }


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    columns = []
    with tempfile.TemporaryDirectory() as name:
        stand_ins.install(base := Path(name))
        with private_server(base) as server:
            for size, count in CLIPS:
                files, schemas = _stage(server, size, count), server.request("/object_info")
                columns.append(_seconds(server, _graph(schemas, files, count), schemas))
    slow = sorted(
        (node for node in columns[0] if max(each.get(node, 0) for each in columns) > QUICK),
        key=lambda node: -columns[-1].get(node, 0),
    )
    print("| ms a frame |", *(f"{size[1]}p, {count} frames |" for size, count in CLIPS))
    for node in slow:
        print(f"| {node} |", *(f"{1000 * each.get(node, 0) / count:.0f} |" for each, (_, count) in zip(columns, CLIPS)))
    print(f"Under {QUICK} s in all on every clip: {', '.join(sorted(columns[0].keys() - slow))}")
    print(machine())


if __name__ == "__main__":
    main()
