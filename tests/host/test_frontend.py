"""The shipped workflow files, in the real frontend."""

import pytest

from support import browser, graphs
from support.media import encode, numbered, probe
from tools.headless import stand_ins
from tools.headless.graph import load_graph
from tools.headless.options import WORKFLOWS


@pytest.fixture(scope="module")
def page(server):
    encode(server.base / "input" / "short.mp4", numbered(9))
    with browser.open_frontend(server) as opened:
        yield opened


@pytest.mark.parametrize("name", graphs.SHIPPED)
def test_the_headless_command_runs_the_graph_that_the_frontend_would(page, schemas, name):
    browser.load(page, name)
    theirs = page.evaluate("async () => (await app.graphToPrompt()).output")
    ours = load_graph(WORKFLOWS / f"{name}.json", schemas)
    assert theirs.keys() == ours.keys() and not page.errors
    for key, node in theirs.items():
        assert {name: value for name, value in node["inputs"].items() if "preview" not in name} == ours[key]["inputs"]


def test_an_artist_picks_a_clip_and_presses_run(page, server):
    browser.load(page, "rerender")
    browser.set_widget(page, "LoadVideo", "file", "short.mp4")
    browser.set_widget(page, "WiWSetUpShot", "megapixels", stand_ins.MEGAPIXELS)
    browser.set_widget(page, "WiWEstimateDepth", "resolution", 140)
    result = browser.queue(page, server)
    assert result["status"]["status_str"] == "success" and not page.errors
    saved = [
        file for shown in result["outputs"].values() for file in shown.get("images", ()) if file["type"] == "output"
    ]
    assert [probe(graphs.output_file(server, file)).frames.shape for file in saved] == [(9, 64, 96, 3)] * 2
    assert page.evaluate("() => app.graph.findNodesByType('WiWSampler')[0].widgets[0].value") == 42
