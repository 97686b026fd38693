"""The camera editor, driven with a real pointer in the pinned frontend and the newest."""

import contextlib
import json
import os

import pytest
import torch

from support import browser, graphs
from support.needs import slow
from tools.environment import newest_frontend
from tools.headless import stand_ins
from tools.headless.private import private_server
from wiw_core.camera.keyframes import keyed_camera, parse_keys
from wiw_core.camera.moves import make_rig
from wiw_core.scene.proxy import proxy_description
from wiw_core.scene.sample import sample_scene
from wiw_core.scene.subject import find_subject

NODE = "app.graph.findNodesByType('WiWCameraKeyframes')[0]"
USE_THE_SAMPLE = f"""() => {{
    const sample = app.graph.add(LiteGraph.createNode("WiWLoadSample")) ?? app.graph.nodes.at(-1);
    sample.pos = [-600, 0];
    sample.connect(0, {NODE}, 0);
    app.canvas.ds.scale = 1;
    app.canvas.ds.offset = [400 - {NODE}.pos[0], 160 - {NODE}.pos[1]];
    app.canvas.setDirty(true, true);
}}"""


@pytest.fixture(scope="module", params=["pinned", slow("newest")])
def page(request, server, tmp_path_factory):
    with contextlib.ExitStack() as stack:
        if request.param == "newest":
            stand_ins.install(base := tmp_path_factory.mktemp("newest"))
            server = stack.enter_context(private_server(base, arguments=["--front-end-root", newest_frontend()]))
        opened = stack.enter_context(browser.open_frontend(server))
        for name in graphs.SHIPPED:
            browser.load(opened, name)
            assert opened.evaluate("() => app.graph.nodes.every((node) => !node.has_errors)"), name
        browser.load(opened, "keyframes")
        opened.evaluate(USE_THE_SAMPLE)
        opened.click(".wiw-load")
        opened.wait_for_function(f"() => Boolean({NODE}.wiwEditor.proxy)", timeout=30_000)
        (ran,) = list(server.request("/history").values())[-1:]
        assert [ran["prompt"][2][node]["class_type"] for node in ran["outputs"]] == ["WiWCameraKeyframes"]
        yield opened
        assert not opened.errors


def saved(page):
    graph = page.evaluate("async () => (await app.graphToPrompt()).output")
    inputs = graphs.inputs(graph, "WiWCameraKeyframes")
    assert inputs.keys() == {"scene", "path", "anchor"}
    return json.loads(inputs["path"])


def point_at(page, part, x, y):
    box = page.locator(f".wiw-{part}").bounding_box()
    page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"], steps=3)


def drag(page, part, start, end=None):
    point_at(page, part, *start)
    page.mouse.down()
    point_at(page, part, *(end or start))
    page.mouse.up()


def holes(page):
    return page.evaluate(f"() => {NODE}.wiwEditor.shown.filter((pixel) => pixel < 0).length")


def test_an_artist_directs_a_move(page, request):
    assert saved(page)["keys"] == [] and holes(page) == 0
    drag(page, "timeline", (0.5, 0.2))
    drag(page, "picture", (0.6, 0.5), (0.4, 0.5))
    start, key = saved(page)["keys"]
    assert start == {"frame": 0} and key["frame"] == 36 and key["orbit"] == pytest.approx(24, abs=1)
    coverage = page.evaluate(f"() => {NODE}.wiwEditor.coverage")
    assert holes(page) > 2000 and coverage[0][1] > 0.99 and coverage[-1][1] < 0.85

    page.mouse.wheel(0, -100)
    page.keyboard.down("Shift")
    drag(page, "picture", (0.5, 0.5), (0.4, 0.6))
    page.keyboard.up("Shift")
    for name, value in (("roll", "5"), ("zoom", "1.2")):
        page.fill(f".wiw-field[name={name}]", value)
        page.press(f".wiw-field[name={name}]", "Tab")
    page.select_option(".wiw-easing", "stop")
    key = saved(page)["keys"][1]
    assert (key["roll"], key["zoom"], key["easing"]) == (5, 1.2, "stop")
    assert key["dolly"] > 0 and key["truck"] > 0 and key["crane"] > 0

    before = saved(page)
    drag(page, "timeline", (0.5, 0.72), (0.74, 0.72))
    assert [key["frame"] for key in saved(page)["keys"]] == [0, 54]
    if folder := os.environ.get("WIW_SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{request.node.name}.png")
    page.click(".wiw-undo")
    assert saved(page) == before
    page.click(".wiw-redo")
    drag(page, "timeline", (0.74, 0.72))
    page.keyboard.press("Delete")
    assert saved(page)["keys"] == [{"frame": 0}]

    drag(page, "timeline", (0.02, 0.2))
    drag(page, "picture", (0.25, 0.85))  # the striped ball
    scene = sample_scene()
    expected = scene.depth[0, 306, 160] / find_subject(scene)[:, 2].median()
    assert saved(page)["pivot"]["point"][2] == pytest.approx(float(expected), abs=0.02)

    kept = saved(page)
    page.evaluate("async () => { await app.loadGraphData(app.graph.serialize()) }")
    assert saved(page) == kept


@pytest.mark.parametrize("lock", [False, True])
@pytest.mark.parametrize("pivot", [None, {"frame": 20, "point": [0.2, -0.1, 1.3]}])
def test_the_javascript_camera_is_the_python_one(page, lock, pivot):
    names = ["orbit", "rise", "pan", "tilt", "roll", "truck", "crane", "dolly"]
    keys = [
        {"frame": frame, "easing": easing, "zoom": 0.5 + float(torch.rand(1))}
        | dict(zip(names, (torch.randn(8) * torch.tensor([30] * 5 + [0.3] * 3)).tolist()))
        for frame, easing in (
            (3, "smooth"),
            (10, "smooth"),
            (30, "linear"),
            (31, "stop"),
            (50, "smooth"),
            (70, "linear"),
        )
    ]
    text, scene = json.dumps({"keys": keys, "pivot": pivot}), sample_scene()
    given = (scene.camera, scene.camera, find_subject(scene))
    shot = proxy_description(scene, make_rig(*given, lock), torch.tensor([0]))
    script = """async ([shot, text]) => {
        const url = (await app.api.getExtensions()).find((each) => each.endsWith("/path.js"));
        const { cameraAt, parsePath } = await import(url);
        return shot.nearest.map((_, frame) => cameraAt(shot, parsePath(text), frame));
    }"""
    theirs = page.evaluate(script, [json.loads(json.dumps(shot)), text])
    ours = keyed_camera(*given, parse_keys(text, len(scene)), lock).resized(shot["size"])
    torch.testing.assert_close(
        torch.tensor([each["pose"] for each in theirs]), ours.c2w[:, :3].flatten(1), atol=2e-5, rtol=0
    )
    torch.testing.assert_close(
        torch.tensor([each["lens"] for each in theirs]).float(), ours.intrinsics, atol=1e-3, rtol=0
    )
