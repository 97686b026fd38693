"""Build and run graphs in the test server."""

from support.media import probe
from tools.headless import graph as graphs
from tools.headless import rewire, stand_ins
from tools.headless.options import WORKFLOWS

SHIPPED = sorted(path.stem for path in WORKFLOWS.glob("*.json"))


def shipped(name, schemas, clip=None):
    """A shipped workflow at the test model's size."""
    graph = graphs.load_graph(WORKFLOWS / f"{name}.json", schemas)
    stand_ins.shrink(graph)
    if clip:
        inputs(graph, "LoadVideo")["file"] = clip
    return graph


def key(graph, class_type):
    return next(key for key, node in graph.items() if node["class_type"] == class_type)


def inputs(graph, class_type):
    return graph[key(graph, class_type)]["inputs"]


def add(graph, schemas, class_type, /, **given):
    """Add a node with its default widget values, and return a link to its first output."""
    values = graphs.widget_values(schemas[class_type]["input"], iter(()))
    graph[name := f"test{len(graph)}"] = {"class_type": class_type, "inputs": values | given}
    return [name, 0]


def replace_scene(graph, scene):
    """Feed `scene` to everything that took Estimate Depth's."""
    old = [key(graph, "WiWEstimateDepth"), 0]
    for node in graph.values():
        node["inputs"] = {name: scene if value == old else value for name, value in node["inputs"].items()}


def output_file(server, entry):
    return server.base / entry["type"] / entry["subfolder"] / entry["filename"]


def render(server, graph, draft=False, report=lambda kind, data: None):
    saver, part = rewire.output_graph(graph, draft)
    return probe(output_file(server, server.run(part, report)[saver]["images"][0]))


def shorten(graph, schemas, seconds=0.5):
    """Trim the loaded clip."""
    loaded = [key(graph, "LoadVideo"), 0]
    users = [node["inputs"] for node in graph.values() if loaded in node["inputs"].values()]
    trimmed = add(graph, schemas, "Video Slice", video=loaded, duration=seconds)
    for each in users:
        each |= {name: trimmed for name, value in each.items() if value == loaded}
