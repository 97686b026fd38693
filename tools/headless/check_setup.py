"""tools/run.py --check-setup: run the Check Setup node, and print its report."""

import argparse
from typing import Any

from wiw_core.backbone.catalogue import DEPTH_MODEL, TEXT_ENCODER, VAE

from . import rewire
from .graph import Graph
from .options import TEST_MODEL
from .overrides import apply_overrides
from .server import Server
from .session import fetch_missing, plain_errors, servers


def _graph(server: Server, options: argparse.Namespace) -> tuple[str, Graph]:
    """The node finds what is installed. Only a --model gets loaders, and with them downloads."""
    graph: Graph = {}
    inputs: dict[str, Any] = {"models": "run untrained" if options.model == TEST_MODEL else "score"}
    if options.model not in (None, TEST_MODEL):
        name = rewire.model_name(options.model, server)
        inputs["model"] = rewire.add(graph, "WiWLoadModel", model_name=name, precision="auto")
        inputs["vae"] = rewire.add(graph, "VAELoader", vae_name=VAE.name)
        inputs["clip"] = rewire.add(graph, "CLIPLoader", clip_name=TEXT_ENCODER.name, type="wan")
        inputs["da3_model"] = rewire.add(graph, "LoadDA3Model", model_name=DEPTH_MODEL.name, weight_dtype="default")
    key = rewire.add(graph, "WiWCheckSetup", **inputs)[0]
    apply_overrides(graph, server.request("/object_info"), options.overrides, server.stage)
    return key, graph


def _show_progress(kind: str, data: dict[str, Any]) -> None:
    if kind == "text" and data["text"].startswith("Check "):
        print(f"  {data['text']}", flush=True)


def check_setup(options: argparse.Namespace) -> None:
    """Exits with status 1 if a check fails on any server."""
    failed = False
    print(f"{'Calling' if options.server else 'Starting'} ComfyUI to check the setup", flush=True)
    with plain_errors(), servers(options, every=True) as running:
        for server in running:
            if len(running) > 1:
                print(server.url)
            key, graph = _graph(server, options)
            fetch_missing(graph, server, options)
            shown = server.run(graph, _show_progress)[key]
            print(f"\n{shown['wiw_report'][0]}\n", flush=True)
            failed |= bool(shown["wiw_failed"])
    if failed:
        raise SystemExit(1)
