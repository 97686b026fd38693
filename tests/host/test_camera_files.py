"""Load Camera and Save Camera in a running ComfyUI."""

import shutil

import numpy as np
import pytest

from support import graphs
from tools.environment import ROOT
from tools.headless.graph import needed_by


@pytest.mark.parametrize("kind", ["chan", "glb"])
def test_a_changed_partner_is_read_again_and_the_saved_path_comes_back(server, schemas, kind):
    folder = server.base / f"input/lens {kind}"
    shutil.copytree(ROOT / "tests/cases/cameras/full_hd_lens", folder)
    graph = {}
    scene = graphs.add(graph, schemas, "WiWLoadSample")

    def saved(file, form, **options):
        camera = graphs.add(graph, schemas, "WiWLoadCamera", scene=scene, file=file, **options)
        shot = graphs.add(graph, schemas, "WiWSetUpShot", scene=scene, camera=camera)
        prefix = f"partner {kind}/{len(graph):02}"
        saver = graphs.add(graph, schemas, "WiWSaveCamera", shot=shot, format=form, filename_prefix=prefix)
        server.run(needed_by(graph, saver[0]))
        return max((server.base / f"output/partner {kind}").iterdir())

    chosen = f"{folder.name}/intrinsics.npy"
    before = np.loadtxt(saved(chosen, "chan"))
    poses = np.load(folder / "poses.npy")
    poses[:, 0, 3] += 0.3
    np.save(folder / "poses.npy", poses)
    assert np.loadtxt(saved(chosen, "chan")) == pytest.approx(before, abs=1e-5)
    poses[:, 0, 3] *= 2
    np.save(folder / "poses.npy", poses)
    after = np.loadtxt(saved(chosen, "chan"))
    assert after[-1, 1] - after[0, 1] == pytest.approx(2 * (before[-1, 1] - before[0, 1]), abs=1e-4)

    in_world = {"origin": "keep the file's world"}
    expected = np.loadtxt(saved(chosen, "chan", **in_world))
    again = saved(server.stage(saved(chosen, kind, **in_world)), "chan")
    assert expected[0, 1] == pytest.approx(0.6) and np.loadtxt(again) == pytest.approx(expected, abs=1e-4)
