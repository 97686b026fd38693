"""Version 0.2.0's workflow files, the API graphs that it made of them, and its nodes' inputs and outputs."""

import json
import lzma

import pytest

from support import browser, graphs
from support.needs import slow
from tools.environment import ROOT
from tools.headless import stand_ins
from tools.headless.graph import DYNAMIC_COMBO, chosen_inputs, declared_inputs, is_widget, load_graph, nodes_of
from tools.headless.server import RefusedError

RELEASED = json.loads(lzma.decompress((ROOT / "tests" / "released" / "workflows.json.xz").read_bytes()))
NAMES = sorted(RELEASED["workflows"])


@pytest.fixture
def graph(name, schemas, tmp_path):
    (file := tmp_path / "workflow.json").write_text(json.dumps(RELEASED["workflows"][name]))
    return load_graph(file, schemas)


def assert_as_released(graph, name):
    """A widget that was added since may appear too."""
    assert graph.keys() == RELEASED["graphs"][name].keys()
    for key, old in RELEASED["graphs"][name].items():
        assert graph[key]["class_type"] == old["class_type"]
        assert {each: graph[key]["inputs"].get(each) for each in old["inputs"]} == old["inputs"]


def assert_inputs_kept(old, new):
    before, now = ({name: rest for name, *rest in declared_inputs(each)} for each in (old, new))
    widgets, new_widgets = ([name for name in each if is_widget(*each[name])] for each in (before, now))
    assert new_widgets[: len(widgets)] == widgets
    for name, (kind, settings) in before.items():
        assert now[name][0] == kind, name
        if kind == DYNAMIC_COMBO:
            for option in settings["options"]:
                assert_inputs_kept(option["inputs"], chosen_inputs(now[name][1], option["key"]))
        elif kind == "COMBO" and name not in ("file", "name", "model_name", "smplx_model"):  # those list files
            assert set(settings["options"]) <= set(now[name][1]["options"]), name


def test_every_node_keeps_its_inputs_its_choices_and_the_order_of_its_widgets_and_outputs(schemas):
    for node, old in RELEASED["nodes"].items():
        assert schemas[node]["output"][: len(old["output"])] == old["output"], node
        assert_inputs_kept(old["input"], schemas[node]["input"])


@pytest.mark.parametrize("name", NAMES)
def test_it_converts_to_the_same_graph_and_the_server_accepts_it(server, graph, name):
    assert_as_released(graph, name)
    # The server runs a graph that passes its checks. So give each Save Video one fault, and expect no other.
    outputs = {key for key, node in graph.items() if node["class_type"] == "SaveVideo"}
    for key in outputs:
        del graph[key]["inputs"]["filename_prefix"]
    with pytest.raises(RefusedError) as refusal:
        server.request("/prompt", {"prompt": graph, "partial_execution_targets": sorted(outputs)})
    problems = json.loads(refusal.value.content)["node_errors"]
    found = {key: [error["details"] for error in each["errors"]] for key, each in problems.items()}
    assert found == {key: ["filename_prefix"] for key in outputs}


def test_the_frontend_loads_each_with_the_same_values(server):
    with browser.open_frontend(server) as page:
        for name, workflow in RELEASED["workflows"].items():
            page.evaluate("async (workflow) => { await app.loadGraphData(workflow) }", workflow)
            assert_as_released(page.evaluate("async () => (await app.graphToPrompt()).output"), name)
        assert not page.errors


@pytest.mark.parametrize("name", [name if name == "explore" else slow(name) for name in NAMES])
def test_it_runs(server, schemas, graph, name):
    stand_ins.shrink(graph)
    graphs.shorten(graph, schemas, 0.2)
    for node in nodes_of(graph, "WiWRetime"):
        node["inputs"] |= {"effect.extra_frames": 8} if "freeze" in node["inputs"]["effect"] else {}
    for kind, shorter in (("WiWSceneFromImage", {"frames": 9}), ("WiWExtend", {"extra_frames": 12})):
        for node in nodes_of(graph, kind):
            node["inputs"] |= shorter
    frames = graphs.render(server, graph).frames
    assert frames.shape[1:] == (360, 640, 3) and frames.float().std() > 0
