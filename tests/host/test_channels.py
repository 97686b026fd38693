"""Bodies, history and takes, through the real server."""

import shutil

import cv2
import numpy as np
import pytest
import safetensors.torch
import torch

from support import graphs
from support.figures import ply_bytes, write_smplx_frame, write_smplx_model
from support.media import encode, numbered
from tools.headless.graph import needed_by, nodes_of
from tools.headless.server import RunError
from wiw_core.body.gaussians import Gaussians


def takes_of(server, graph, schemas, sampler, prefix, report=lambda kind, data: None):
    """Run that sampler, and return its latents, its report and its file's name."""
    saver = graphs.add(graph, schemas, "WiWSaveTake", take=[sampler, 0], filename_prefix=prefix)[0]
    shown = server.run(needed_by(graph, saver), report)
    name = shown[saver]["text"][0].removeprefix("Saved ")
    latents = safetensors.torch.load_file(server.base / "output" / name)["latents"]
    return latents, shown[sampler]["text"][0] if sampler in shown else "", f"{name} [output]"


def forget(server):
    """The server empties its cache between jobs, so a job of no account makes sure that it has."""
    server.request("/free", {"unload_models": True, "free_memory": True})
    server.run({"nothing": {"class_type": "PreviewAny", "inputs": {"source": 0}}})


def journals(server):
    return list(server.base.glob("user/__cache/world-in-world/job-*"))


@pytest.fixture
def explore(schemas):
    return graphs.shipped("explore", schemas)


@pytest.mark.slow
def test_a_cancelled_run_resumes_with_the_same_result(server, schemas, explore):
    sampler, previews = graphs.key(explore, "WiWSampler"), []
    explore[sampler]["inputs"]["seed"], before = 77, journals(server)
    graphs.inputs(explore, "WiWSceneFromImage")["frames"] = 157

    def cancel(kind, data):
        previews.extend([kind] * (kind == "preview"))
        if len(previews) == 9:
            server.request("/interrupt", {})

    with pytest.raises(RunError, match="cancelled"):
        takes_of(server, explore, schemas, sampler, "stopped", cancel)
    assert len(journals(server)) == len(before) + 1
    forget(server)
    resumed, report, _ = takes_of(server, explore, schemas, sampler, "resumed")
    assert "Resumed after chunk" in report
    previews.clear()
    forget(server)
    again, report, _ = takes_of(server, explore, schemas, sampler, "again", cancel)
    assert "Resumed after chunk 10 of 10" in report and not previews and torch.equal(again, resumed)
    for folder in journals(server):
        shutil.rmtree(folder)
    forget(server)
    unbroken, report, _ = takes_of(server, explore, schemas, sampler, "unbroken")
    assert "Resumed" not in report
    assert torch.equal(resumed, unbroken) or (server.has_gpu() and (resumed - unbroken).norm() < 0.02 * unbroken.norm())


def test_a_saved_take_is_redone_extended_and_shared(server, schemas, explore):
    sampler = graphs.key(explore, "WiWSampler")
    inputs, graphs.inputs(explore, "WiWSceneFromImage")["frames"] = explore[sampler]["inputs"], 36
    first, _, name = takes_of(server, explore, schemas, sampler, "мой дубль")
    take = graphs.add(explore, schemas, "WiWLoadTake", model=inputs["model"], file=name)
    inputs["history"] = graphs.add(explore, schemas, "WiWHistoryBank", shot=inputs["shot"], **{"takes.take0": take})
    shared, report, _ = takes_of(server, explore, schemas, sampler, "shared")
    assert "History:" in report and (shared - first).abs().max() > 0.01
    del inputs["history"]

    inputs["keep"], inputs["seed"] = graphs.add(explore, schemas, "WiWContinueTake", take=take, redo_from_frame=20), 5
    redone = takes_of(server, explore, schemas, sampler, "redone")[0]
    assert torch.equal(redone[:, :4], first[:, :4]) and not torch.equal(redone[:, 4:8], first[:, 4:8])

    shot = graphs.inputs(explore, "WiWSetUpShot")
    longer = graphs.add(explore, schemas, "WiWExtend", scene=shot["scene"], camera=shot["camera"], extra_frames=20)
    shot |= {"scene": longer, "camera": [longer[0], 1], "take": take}
    graphs.inputs(explore, "WiWContinueTake")["redo_from_frame"] = -1
    extended = takes_of(server, explore, schemas, sampler, "extended")[0]
    assert extended.shape[1] == 16 and torch.equal(extended[:, :8], first[:, :8])
    assert len(graphs.render(server, explore).frames) == 56


def test_a_take_is_refused_under_another_lora_or_vae(server, schemas, explore):
    sampler = graphs.key(explore, "WiWSampler")
    inputs, graphs.inputs(explore, "WiWSceneFromImage")["frames"] = explore[sampler]["inputs"], 20
    layer, plain = "diffusion_model.blocks.0.self_attn.v", inputs["model"]
    lora = {f"{layer}.lora_down.weight": torch.randn(4, 128), f"{layer}.lora_up.weight": 0.01 * torch.randn(128, 4)}
    (server.base / "models/loras").mkdir(exist_ok=True)
    safetensors.torch.save_file(lora, server.base / "models/loras/look.safetensors")
    vae = safetensors.torch.load_file(server.base / "models/vae/wan_2.1_vae.safetensors")
    vae["decoder.head.2.weight"] *= 1.1
    safetensors.torch.save_file(vae, server.base / "models/vae/tuned.safetensors")

    def patched(strength):
        settings = {"lora_name": "look.safetensors", "strength_model": strength}
        return graphs.add(explore, schemas, "LoraLoaderModelOnly", model=plain, **settings)

    inputs["model"] = patched(0.5)
    name = takes_of(server, explore, schemas, sampler, "with a lora")[2]
    take = graphs.add(explore, schemas, "WiWLoadTake", model=plain, file=name)
    inputs["keep"] = graphs.add(explore, schemas, "WiWContinueTake", take=take, redo_from_frame=15)
    for inputs["model"] in (plain, patched(0.6)):
        with pytest.raises(RunError, match="other LoRAs"):
            takes_of(server, explore, schemas, sampler, "refused")
    inputs["model"], inputs["seed"] = patched(0.5), 3
    takes_of(server, explore, schemas, sampler, "continued")
    inputs["vae"] = graphs.add(explore, schemas, "VAELoader", vae_name="tuned.safetensors")
    with pytest.raises(RunError, match="another VAE"):
        takes_of(server, explore, schemas, sampler, "refused")


@pytest.mark.slow
def test_the_history_bank_shows_its_plan_and_changes_only_the_way_back(server, schemas):
    graph = graphs.shipped("revisit", schemas)
    graphs.replace_scene(graph, graphs.add(graph, schemas, "WiWLoadSample"))
    sampler, bank = graphs.key(graph, "WiWSampler"), graphs.key(graph, "WiWHistoryBank")
    del graph[sampler]["inputs"]["evidence.evidence0"]
    assert len(server.run(needed_by(graph, bank))[bank]["images"]) == 1
    remembered = takes_of(server, graph, schemas, sampler, "remembered")[0]
    del graph[sampler]["inputs"]["history"]
    forgotten = takes_of(server, graph, schemas, sampler, "forgotten")[0]
    assert torch.equal(remembered[:, :28], forgotten[:, :28]) and not torch.equal(remembered, forgotten)


def test_each_channel_of_the_orbit_changes_the_take(server, schemas):
    graph = graphs.shipped("orbit_person", schemas)
    graphs.shorten(graph, schemas, 0.2)
    sampler = graphs.key(graph, "WiWSampler")
    takes = [takes_of(server, graph, schemas, sampler, "all")[0]]
    for number in (2, 1):
        del graph[sampler]["inputs"][f"evidence.evidence{number}"]
        takes.append(takes_of(server, graph, schemas, sampler, "fewer")[0])
        assert not torch.equal(takes[-1], takes[-2])


def test_smplx_gaussians_and_a_render_reach_the_frames(server, schemas):
    (server.base / "models/smplx").mkdir(exist_ok=True)
    rest, _ = write_smplx_model(server.base / "models/smplx/SMPLX_NEUTRAL.npz")
    for number in (1, 2, 3):
        write_smplx_frame(server.base / f"input/мои позы/{number:05}.json", (96, 54), focal=[80, 80])
    red = Gaussians(
        rest, 0.04 * torch.eye(3).expand(len(rest), 3, 3), torch.tensor([0.99, 0.01, 0.01, 0.9]).expand(len(rest), 4)
    )
    (server.base / "input/red.ply").write_bytes(ply_bytes(red))
    graph = graphs.shipped("orbit_person", schemas, encode(server.base / "input/three.mp4", numbered(3, (96, 54))).name)
    graphs.inputs(graph, "WiWLoadBody").update(name="мои позы", smplx_model="SMPLX_NEUTRAL.npz")
    graphs.inputs(graph, "WiWFitAvatar")["gaussians"] = graphs.add(graph, schemas, "WiWLoadGaussians", file="red.ply")
    shot, body = graphs.inputs(graph, "WiWWarp")["shot"], [graphs.key(graph, "WiWRenderAvatar"), 0]
    frames = graphs.add(graph, schemas, "WiWGetViewFrames", view=body, shot=shot)
    again = graphs.add(graph, schemas, "WiWViewFromRender", shot=shot, images=frames, mask=[frames[0], 1])
    frames = graphs.add(graph, schemas, "WiWGetViewFrames", view=again, shot=shot)
    shown = graphs.add(graph, schemas, "PreviewImage", images=frames)[0]
    files = [graphs.output_file(server, each) for each in server.run(needed_by(graph, shown))[shown]["images"]]
    last = cv2.imdecode(np.fromfile(files[-1], np.uint8), cv2.IMREAD_COLOR)
    assert len(files) == 3 and (last[..., 2] > 200).mean() > 0.01 and last[..., :2].max() < 20


def test_a_take_from_outside_the_hosts_folders_is_refused(server, schemas, explore, tmp_path):
    sampler = graphs.key(explore, "WiWSampler")
    graphs.inputs(explore, "WiWSceneFromImage")["frames"] = 2
    name = takes_of(server, explore, schemas, sampler, "inside")[2].removesuffix(" [output]")
    outside = shutil.copy(server.base / "output" / name, server.base / name)
    for file in (str(outside), f"../{name}", f"../{name} [output]"):
        take = graphs.add(
            explore, schemas, "WiWLoadTake", model=nodes_of(explore, "WiWSampler")[0]["inputs"]["model"], file=file
        )
        with pytest.raises(RunError, match=r"not in list|inside ComfyUI"):
            server.run(needed_by(explore, graphs.add(explore, schemas, "WiWSaveTake", take=take)[0]))
