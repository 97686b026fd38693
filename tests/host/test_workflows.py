"""The shipped workflow files, in the real server."""

import json
from fractions import Fraction

import cv2
import numpy as np
import pytest
import torch

from support import graphs
from support.media import click_at, encode, numbered, numbers
from support.needs import slow
from tools.headless.graph import declared_inputs, needed_by, nodes_of
from tools.headless.options import WORKFLOWS
from tools.headless.rewire import output_graph
from tools.headless.server import RunError
from tools.templates import help as help_pages
from tools.templates.layout import Workflow
from tools.templates.workflows import WORKFLOWS as BUILDERS

FRAMES, SIZE, RATE = 35, (90, 160), "30000/1001"


@pytest.fixture(scope="module")
def clip(server):
    """Portrait, at a broadcast rate, with sound, and of no length that the model likes."""
    return encode(server.base / "input" / "my клип.mp4", numbered(FRAMES, SIZE), *click_at(0.4), rate=RATE).name


@pytest.fixture
def rerender(schemas, clip):
    return graphs.shipped("rerender", schemas, clip)


def test_every_node_is_documented(schemas):
    ours = {name: schema for name, schema in schemas.items() if name.startswith("WiW")}
    assert len(ours) >= 39
    for name, schema in ours.items():
        assert schema["description"] and all(schema["output_tooltips"]), name
        for input_name, _, settings in declared_inputs(schema["input"]):
            assert settings.get("tooltip") or "template" in settings, (name, input_name)


@pytest.mark.parametrize("build", BUILDERS)
def test_the_workflow_files_match_the_nodes(build, schemas):
    build(flow := Workflow(schemas))
    saved = json.loads((WORKFLOWS / f"{build.__name__}.json").read_bytes())
    assert saved == flow.saved(), "run python -m tools.templates"


def test_every_node_has_a_current_help_page_and_every_workflow_a_thumbnail(schemas):
    saved = {page.name: page.read_text(encoding="utf-8") for page in help_pages.FOLDER.iterdir()}
    assert saved == help_pages.pages(schemas), "run python -m tools.templates"
    assert sorted(path.stem for path in WORKFLOWS.glob("*.jpg")) == graphs.SHIPPED


def test_the_templates_browser_lists_the_workflows(server):
    assert [sorted(names) for names in server.request("/workflow_templates").values()] == [graphs.SHIPPED]


@pytest.mark.parametrize("draft", [True, False], ids=["draft", "take"])
def test_what_goes_in_comes_out(server, rerender, draft):
    graphs.inputs(rerender, "WiWCameraMove")["move.degrees_right"] = 0.5
    messages = []
    result = graphs.render(server, rerender, draft, lambda kind, data: messages.append(kind))
    assert result.frames.shape == (FRAMES, SIZE[1], SIZE[0], 3) and result.rate == Fraction(RATE)
    assert result.click == pytest.approx(0.4, abs=0.003) and "progress" in messages
    if draft:
        assert numbers(result.frames) == list(range(FRAMES))
    else:
        assert "preview" in messages


@pytest.mark.parametrize(
    "name", [slow(name) if name == "motion_transfer" else name for name in graphs.SHIPPED if name != "rerender"]
)
def test_the_other_workflows_run_on_the_sample(server, schemas, name):
    graph = graphs.shipped(name, schemas)
    graphs.shorten(graph, schemas, 0.2)
    for node in nodes_of(graph, "WiWRetime"):
        node["inputs"] |= {"effect.extra_frames": 8} if "freeze" in node["inputs"]["effect"] else {}
    for node in nodes_of(graph, "WiWSceneFromImage"):
        node["inputs"]["frames"] = 9
    for node in nodes_of(graph, "WiWExtend"):
        node["inputs"]["extra_frames"] = 12
    draft, take = (graphs.render(server, graph, draft).frames for draft in (True, False))
    assert draft.shape == take.shape and draft.shape[1:] == (360, 640, 3) and not torch.equal(draft, take)


@pytest.mark.slow
def test_each_stage_changes_the_take_and_a_new_seed_repeats_no_other_work(server, schemas, rerender):
    takes, ran = [graphs.render(server, rerender).frames], []
    sampler, patcher = graphs.inputs(rerender, "WiWSampler"), graphs.inputs(rerender, "WiWAttentionPatcher")

    def differs():
        ran.clear()
        takes.append(
            graphs.render(server, rerender, False, lambda kind, data: ran.append((kind, data.get("node")))).frames
        )
        return not any(torch.equal(takes[-1], earlier) for earlier in takes[:-1])

    sampler["seed"] += 1
    assert differs()
    executed = {rerender[node]["class_type"] for kind, node in ran if kind == "executing"}
    assert executed == {"WiWSampler", "WiWFinish", "SaveVideo"}
    shared = {"shot": sampler["shot"], "vae": sampler["vae"]}
    patcher["correspondences"] = graphs.add(rerender, schemas, "WiWCorrespondences", **shared)
    assert differs()
    sampler["model"] = patcher["model"]
    assert differs()
    sampler["evidence.evidence1"] = sampler["evidence.evidence0"]
    assert differs()
    del sampler["scene_prompt"]
    assert differs()
    del sampler["evidence.evidence0"], sampler["evidence.evidence1"]
    assert differs()


def test_cancel_stops_the_sampler_and_the_next_run_works(server, rerender):
    graphs.inputs(rerender, "WiWSampler")["seed"] = 1234

    def cancel(kind, data):
        if kind == "preview":
            server.request("/interrupt", {})

    with pytest.raises(RunError, match="cancelled"):
        graphs.render(server, rerender, report=cancel)
    assert len(graphs.render(server, rerender).frames) == FRAMES


@pytest.mark.parametrize("source", ["files", "images", "mono", "multiview"])
def test_scene_from_depth_takes_each_kind_of_input(server, schemas, rerender, source):
    video = [graphs.key(rerender, "LoadVideo"), 0]
    depth = graphs.add(rerender, schemas, "GetVideoComponents", video=video)
    if source == "files":
        (folder := server.base / "input" / "depth frames").mkdir()
        for number in range(FRAMES):
            cv2.imencode(".png", np.full((32, 18), 3000, np.uint16))[1].tofile(folder / f"{number}.png")
        depth = graphs.add(rerender, schemas, "WiWLoadDepth", name=folder.name)
    elif source != "images":
        model = [graphs.key(rerender, "LoadDA3Model"), 0]
        mode = {"mode": source, "mode.ref_view_strategy": "first", "mode.pose_method": "cam_dec"}
        depth = graphs.add(rerender, schemas, "DA3Inference", da3_model=model, image=depth, resolution=140, **mode)
    graphs.replace_scene(rerender, graphs.add(rerender, schemas, "WiWSceneFromDepth", video=video, depth=depth))
    graphs.inputs(rerender, "WiWCameraMove")["move.degrees_right"] = 0
    assert numbers(graphs.render(server, rerender, draft=True).frames) == list(range(FRAMES))


def test_previews_show_the_view(server, schemas, rerender):
    preview = graphs.key(rerender, "WiWPreviewEvidence")
    assert len(server.run(needed_by(rerender, preview))[preview]["images"]) == 6
    wiring = {"view": rerender[preview]["inputs"]["view"], "shot": graphs.inputs(rerender, "WiWWarp")["shot"]}
    frames = graphs.add(rerender, schemas, "WiWGetViewFrames", **wiring)
    shown = graphs.add(rerender, schemas, "PreviewImage", images=frames)[0]
    assert len(server.run(needed_by(rerender, shown))[shown]["images"]) == FRAMES


def test_a_stock_sampler_says_to_use_ours(server, schemas, rerender):
    sampler = graphs.inputs(rerender, "WiWSampler")
    wiring = {"model": sampler["model"], "positive": sampler["prompt"], "negative": sampler["prompt"]}
    latent = graphs.add(
        rerender, schemas, "KSampler", latent_image=graphs.add(rerender, schemas, "EmptyLatentImage"), **wiring
    )
    saver = graphs.add(rerender, schemas, "SaveLatent", samples=latent)[0]
    with pytest.raises(RunError, match="World in World Sampler"):
        server.run(needed_by(rerender, saver))


def test_a_prompt_that_is_too_long_is_refused(server, rerender):
    graphs.inputs(rerender, "CLIPTextEncode")["text"] = "word " * 600
    with pytest.raises(RunError, match="601 tokens"):
        graphs.render(server, rerender)


@pytest.mark.slow
def test_a_converted_model_and_8_bit_keys_run_and_the_plan_says_so(server, schemas, rerender):
    loader, converting = graphs.inputs(rerender, "WiWLoadModel"), {}
    graphs.add(converting, schemas, "WiWConvertModel", model_name=loader["model_name"], precision="int8")
    server.run(converting)
    loader["model_name"] += "_int8.safetensors"
    graphs.inputs(rerender, "WiWSampler")["kv_cache"] = "8-bit"
    plan = server.run(output_graph(rerender, draft=False)[1])[graphs.key(rerender, "WiWSampler")]["text"][0]
    assert "Weights (8-bit file)" in plan and "Frame memory (8-bit, lossy)" in plan and "Peak" in plan


def test_a_camera_saved_and_loaded_again_gives_the_same_draft(server, schemas, rerender):
    graphs.replace_scene(rerender, scene := graphs.add(rerender, schemas, "WiWLoadSample"))
    shot = graphs.inputs(rerender, "WiWSetUpShot")
    fast = {"effect": "change speed", "effect.first_frame": 0, "effect.last_frame": -1, "effect.speed": 18}
    time = graphs.inputs(rerender, "WiWCameraMove")["camera"] = graphs.add(
        rerender, schemas, "WiWRetime", scene=scene, **fast
    )
    expected = graphs.render(server, rerender, draft=True).frames
    saver = graphs.add(
        rerender,
        schemas,
        "WiWSaveCamera",
        shot=graphs.inputs(rerender, "WiWWarp")["shot"],
        format="glb",
        filename_prefix="round/trip",
    )
    server.run(needed_by(rerender, saver[0]))
    name = server.stage(server.base / "output/round/trip_00001_.glb")
    loading = {"scene": scene, "camera": time, "file": name, "origin": "keep the file's world"}
    shot["camera"] = graphs.add(rerender, schemas, "WiWLoadCamera", **loading)
    assert (
        len(expected) == 5 and (graphs.render(server, rerender, draft=True).frames.float() - expected).abs().mean() < 1
    )
    rerender[saver[0]]["inputs"]["filename_prefix"] = "../outside"
    with pytest.raises(RunError, match="outside the output folder"):
        server.run(needed_by(rerender, saver[0]))


def test_a_photograph_gets_bullet_time(server, schemas):
    graph = graphs.shipped("bullet_time", schemas)
    graphs.inputs(graph, "WiWEstimateDepth")["video"] = graphs.add(
        graph, schemas, "LoadImage", image="wiw_sample_edit.jpg"
    )
    graphs.inputs(graph, "WiWRetime")["effect.extra_frames"] = 6
    frames = graphs.render(server, graph, draft=True).frames.float()
    assert len(frames) == 7
    shot = graphs.inputs(graph, "WiWWarp")["shot"]
    saver = graphs.add(graph, schemas, "WiWSaveCamera", shot=shot, format="chan", filename_prefix="photo")
    server.run(needed_by(graph, saver[0]))
    path = torch.from_numpy(np.loadtxt(server.base / "output/photo_00001_.chan")[:, 1:])
    torch.testing.assert_close(path[6], path[0])
    assert (path[3] - path[0])[3:6].abs().max() > 5, "it turns on the way, in degrees"
    assert float(path[0, 6]) == pytest.approx(np.degrees(0.7), abs=4), "the lens is the network's"
