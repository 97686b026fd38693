"""Load Mask and Load Depth in the real server."""

import cv2
import numpy as np

from support import graphs
from support.media import encode, numbered


def test_one_version_of_a_mask_and_an_archive_make_a_scene(server, schemas):
    (folder := server.base / "input" / "roto").mkdir()
    labels = np.zeros((64, 96), np.uint8)
    labels[20:40, 30:60] = 1
    for name in (f"m_v{version}.{frame:04}.png" for version in (1, 2) for frame in range(3)):
        cv2.imencode(".png", labels)[1].tofile(folder / name)
    lens = [[80, 0, 48], [0, 80, 32], [0, 0, 1]]
    np.savez(folder / "a.npz", depths=np.full((3, 64, 96), 4.0), cam_c2w=np.tile(np.eye(4), (3, 1, 1)), intrinsic=lens)
    assert "roto/m_v2.####.png" in str(server.request("/object_info/WiWLoadMask"))

    graph = graphs.shipped("rerender", schemas, encode(folder.with_name("roto.mp4"), numbered(3)).name)
    inputs = {
        "video": [graphs.key(graph, "LoadVideo"), 0],
        "depth": graphs.add(graph, schemas, "WiWLoadDepth", name="roto/a.npz"),
        "subject_mask": graphs.add(graph, schemas, "WiWLoadMask", name="roto/m_v2.####.png"),
    }
    graphs.replace_scene(graph, graphs.add(graph, schemas, "WiWSceneFromDepth", **inputs))
    graphs.inputs(graph, "WiWSetUpShot")["megapixels"] = 0.005
    assert len(graphs.render(server, graph, True).frames) == 3
