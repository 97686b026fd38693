"""Wrong wires, wrong files, cancels and full disks."""

import contextlib
import errno
import io
import itertools
import shutil
from pathlib import Path

import psutil
import pytest
import torch

from support import graphs
from support.media import encode, numbered
from tools.headless.graph import needed_by
from tools.headless.server import RunError


@pytest.fixture
def rerender(server, schemas):
    if not (clip := server.base / "input" / "twenty.mp4").exists():
        encode(clip, numbered(20))
    return graphs.shipped("rerender", schemas, clip.name)


def refused(server, graph, message):
    """Run until the error, and return what was sampled by then."""
    kinds = []
    with pytest.raises(RunError, match=message):
        graphs.render(server, graph, report=lambda kind, data: kinds.append(kind))
    return kinds.count("preview")


@pytest.mark.parametrize("other", ["camera", "length", "size"])
@pytest.mark.parametrize("what", ["evidence", "correspondences", "history", "view"])
def test_anything_made_for_another_shot_is_refused_before_sampling(server, schemas, rerender, what, other):
    sampler, settings = graphs.inputs(rerender, "WiWSampler"), dict(graphs.inputs(rerender, "WiWSetUpShot"))
    if other == "size":
        settings["megapixels"] = 0.006
    else:
        kind = "WiWCameraMove" if other == "camera" else "WiWRetime"
        settings["camera"] = graphs.add(rerender, schemas, kind, scene=settings["scene"], camera=settings["camera"])
    shot = {"shot": graphs.add(rerender, schemas, "WiWSetUpShot", **settings)}
    if what == "history":
        sampler["history"] = graphs.add(rerender, schemas, "WiWHistoryBank", **shot)
    elif what == "correspondences":
        links = graphs.add(rerender, schemas, "WiWCorrespondences", vae=sampler["vae"], **shot)
        graphs.inputs(rerender, "WiWAttentionPatcher")["correspondences"] = links
    else:
        graphs.inputs(rerender, "WiWWarp").update(shot)
        graphs.inputs(rerender, "WiWEncodeEvidence").update(shot if what == "evidence" else {})
    assert not refused(server, rerender, f"The {what} was made for another shot")


def test_the_source_alone_serves_as_evidence(server, schemas, rerender):
    view = graphs.add(rerender, schemas, "WiWSourceView", shot=graphs.inputs(rerender, "WiWWarp")["shot"])
    graphs.inputs(rerender, "WiWEncodeEvidence")["view"] = view
    assert len(graphs.render(server, rerender).frames) == 20


def test_wrong_and_truncated_models_are_named(server, schemas, rerender):
    models, loader = server.base / "models", graphs.inputs(rerender, "WiWLoadModel")
    whole = next((models / "diffusion_models" / loader["model_name"]).iterdir())
    (models / "diffusion_models/half.safetensors").write_bytes(whole.read_bytes()[:-1000])
    shutil.copy(models / "vae/wan_2.1_vae.safetensors", models / "diffusion_models/other.safetensors")
    for name, message in (("half", "half.safetensors is cut short"), ("other", "not a LingBot-World transformer")):
        graph = rerender | {
            graphs.key(rerender, "WiWLoadModel"): {
                "class_type": "WiWLoadModel",
                "inputs": loader | {"model_name": f"{name}.safetensors"},
            }
        }
        assert not refused(server, graph, message)
    graphs.inputs(rerender, "VAELoader")["vae_name"] = "pixel_space"
    assert not refused(server, rerender, "not the Wan 2.1 VAE")


def test_an_old_host_is_told_which_version_is_needed(pack, monkeypatch):
    monkeypatch.setattr("comfyui_version.__version__", "0.3.75")
    with pytest.raises(RuntimeError, match=r"needs ComfyUI 0\.30 or newer, and this is 0\.3\.75"):
        pack.nodes.host.require_version()


def test_a_crop_that_a_newer_host_keeps_beside_the_file_is_applied(pack, tmp_path):
    from comfy_api.latest import InputImpl

    class Cropped(InputImpl.VideoFromFile):
        def get_components(self):
            parts = super().get_components()
            parts.images = parts.images[:, :32, :48]
            return parts

    video = Cropped(str(encode(tmp_path / "a.mp4", numbered(3))))
    video._VideoFromFile__crop = None
    assert pack.nodes.host.to_footage(video).size == (96, 64)
    video._VideoFromFile__crop = (0, 0, 48, 32)
    assert pack.nodes.host.to_footage(video).size == (48, 32)


DURATIONS = itertools.count(1.0, 0.001)  # each is new, so that nothing comes from the cache
LONG_NODES = {
    "rerender": ["WiWEstimateDepth", "WiWEncodeEvidence", "WiWFinish", "WiWDraft"],
    "stabilize": ["WiWSolveCamera"],
    "edit": ["WiWEdit"],
    "motion_transfer": ["WiWFitAvatar", "WiWTransferMotion"],
    "orbit_person": ["WiWCorrespondences", "WiWPreviewEvidence"],
    "keyframes": ["WiWCameraKeyframes"],
}


@pytest.mark.slow
@pytest.mark.parametrize(("workflow", "node"), [(name, node) for name, nodes in LONG_NODES.items() for node in nodes])
def test_a_cancel_stops_each_long_node_and_the_next_run_works(server, schemas, workflow, node):
    graph = graphs.shipped(workflow, schemas)
    graphs.shorten(graph, schemas)
    key = graphs.key(graph, node)
    graph = needed_by(graph, graphs.add(graph, schemas, "PreviewAny", source=[key, 0])[0])

    def cancel(kind, data):
        if kind == "executing" and data["node"] == key:
            server.request("/interrupt", {})

    def stops_in_the_node():
        graphs.inputs(graph, "Video Slice")["duration"] = next(DURATIONS)
        with contextlib.suppress(RunError):
            server.run(graph, cancel)
        messages = next(iter(server.request("/history?max_items=1").values()))["status"]["messages"]
        return any(kind == "execution_interrupted" and data["node_id"] == key for kind, data in messages)

    assert any(stops_in_the_node() for _ in range(4)), "a quick node can finish before one cancel arrives"
    assert not list(server.base.glob("[ot]*/**/*.part")) and server.run(graph)


def test_a_full_disk_leaves_no_half_file(pack, tmp_path, monkeypatch):
    from support.jobs import take_of, tiny_job
    from wiw_core.camera.formats.export import save_camera
    from wiw_core.media.playback import Playback
    from wiw_core.render.save import Result
    from wiw_core.sampling.take_file import save_take

    take = take_of(tiny_job(1)[0], torch.zeros(16, 4, 8, 12))
    video = pack.nodes.host.to_video(Result(lambda: [numbered(9)], 9, Playback()))

    def fill(path, *_, **__):
        with io.open(path, "wb") as file:  # noqa: UP020 (Path's own methods are the ones replaced)
            file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill)
    monkeypatch.setattr(type(video).__base__, "save_to", lambda self, path, **_: fill(path))
    for save in (
        lambda: save_take(take, tmp_path / "a"),
        lambda: save_camera(take.path, tmp_path / "a", "glb", 24),
        lambda: video.save_to(str(tmp_path / "a.mp4")),
    ):
        with pytest.raises(OSError, match="No space"):
            save()
        assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_twenty_runs_in_a_row_do_not_grow_memory(server, schemas):
    graph = graphs.shipped("orbit_person", schemas)
    graphs.shorten(graph, schemas, 0.15)
    process = next(child for child in psutil.Process().children() if str(server.base) in child.cmdline())
    used = []
    for run in range(20):
        graphs.inputs(graph, "Video Slice")["duration"] = 0.15 + run * 1e-4  # so that nothing comes from the cache
        graphs.render(server, graph)
        used.append(process.memory_info().rss / 2**20)
    assert min(used[-5:]) < max(used[2:7]) + 30
