"""Fetching the models from the page, with a real pointer, from a mock of the hub."""

import shutil
import threading
import urllib.error
import urllib.request

import pytest
from playwright.sync_api import expect

from benchmarks.golden import OURS
from support import browser
from support.hub import fill
from tools.environment import newest_frontend
from tools.headless.private import private_server
from tools.headless.server import RunError
from tools.rehearsal.hub import mock_hub
from wiw_core.backbone.catalogue import DEPTH_MODEL, KNOWN, LINGBOT, TEXT_ENCODER, VAE

ROUTE = "/api/world-in-world/models"
NODE = "app.graph.findNodesByType('WiWLoadModel')[0]"
BUTTON_ON_SCREEN = f"""() => {{
    const node = {NODE};
    app.canvas.ds.scale = 1;
    app.canvas.ds.offset = [150 - node.pos[0], 300 - node.pos[1]];
    app.canvas.draw(true, true);
    const box = app.canvas.canvas.getBoundingClientRect();
    return [box.x + 150 + node.size[0] / 2, box.y + 300 + node.widgets.at(-1).last_y + 10];
}}"""


def row(page, source):
    return page.locator(f'.wiw-models li[data-name="{source.name}"]')


def press(page, source, label, then):
    row(page, source).get_by_role("button", name=label).click(timeout=60_000)
    expect(row(page, source)).to_have_attribute("data-state", then, timeout=60_000)


def open_dialog(page):
    page.mouse.click(*page.evaluate(BUTTON_ON_SCREEN))
    expect(page.locator(".wiw-models li")).to_have_count(len(KNOWN), timeout=60_000)
    expect(page.locator(".wiw-models")).to_be_visible(timeout=60_000)


@pytest.mark.slow
@pytest.mark.parametrize("frontend", ["pinned", "newest"])
def test_an_artist_with_no_models_fetches_them_across_a_restart(host, tmp_path, monkeypatch, frontend):
    arguments = ["--front-end-root", newest_frontend()] if frontend == "newest" else []
    base, flowing = tmp_path / "comfy ü", threading.Event()

    def trickle(block, offset):
        flowing.wait(3 if offset else 0)
        return block

    with mock_hub(fill(tmp_path / "hub")) as hub:
        for name, value in hub.environment.items():
            monkeypatch.setenv(name, value)
        hub.on_block = trickle
        with private_server(base, arguments=arguments) as server, browser.open_frontend(server) as page:
            browser.load(page, "rerender")
            page.get_by_test_id("queue-button").click()
            notice = page.locator(".wiw-models > .wiw-error")
            expect(notice).to_contain_text(LINGBOT["1.3b"].name, timeout=60_000)
            expect(notice).to_contain_text("Press Download")
            expect(row(page, LINGBOT["14b"])).to_contain_text("74.2 GB. Licence: CC BY-NC-SA 4.0, for non-commercial")
            assert not hub.requests

            press(page, TEXT_ENCODER, "Download", "downloading")
            expect(row(page, TEXT_ENCODER).locator("progress")).not_to_have_attribute("value", "0", timeout=60_000)
            press(page, TEXT_ENCODER, "Cancel", "paused")
            press(page, VAE, "Download", "downloading")
            expect(row(page, VAE).locator("progress")).not_to_have_attribute("value", "0", timeout=60_000)
            assert not page.errors
        flowing.set()  # the server was killed in the middle of the VAE

        with private_server(base, arguments=arguments, pack=None) as server, browser.open_frontend(server) as page:
            browser.load(page, "rerender")
            asked = len(hub.requests)
            open_dialog(page)
            expect(row(page, VAE)).to_have_attribute("data-state", "paused")
            assert len(hub.requests) == asked
            press(page, TEXT_ENCODER, "Discard", "missing")
            press(page, VAE, "Resume", "installed")
            for source in (TEXT_ENCODER, DEPTH_MODEL, LINGBOT["14b"]):
                press(page, source, "Download", "installed")
            page.wait_for_function(f"() => {NODE}.widgets[0].value === '{LINGBOT['14b'].name}'")
            page.locator(".wiw-close").click()
            page.wait_for_function("() => app.graph.nodes.every((node) => !node.has_errors)")
            listed = page.evaluate("() => app.graph.nodes.flatMap((node) => node.widgets?.[0]?.options?.values ?? [])")
            assert set(KNOWN) - set(listed) == {LINGBOT["1.3b"].name}
            assert page.evaluate(f"() => {NODE}.serialize().widgets_values") == [LINGBOT["14b"].name, "auto"]
            assert (base / "models" / "diffusion_models" / LINGBOT["14b"].name).is_dir()

            shutil.copytree(OURS / "tiny-1.3b-layout", base / "models" / "diffusion_models" / "lingbot-world-fast")
            browser.set_widget(page, "WiWLoadModel", "model_name", "lingbot-world-fast")
            page.get_by_test_id("queue-button").click()
            expect(page.get_by_text("is LingBot-World version 1").first).to_be_visible(timeout=60_000)
            assert not page.errors


@pytest.mark.parametrize(
    "body",
    [
        {"action": "start", "name": "../vae/other.safetensors"},
        {"action": "discard", "name": ".."},
        {"action": "start", "name": [VAE.name]},
        {"action": "delete", "name": VAE.name},
        [],
    ],
)
def test_the_routes_take_only_names_from_the_catalogue(server, body):
    with pytest.raises(RunError, match="400 Bad Request"):
        server.request(ROUTE, body)


def test_a_form_is_refused(server):
    form = urllib.request.Request(server.url + ROUTE, f'{{"action": "cancel", "name": "{VAE.name}"}}'.encode())
    with pytest.raises(urllib.error.HTTPError, match="415"):
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(form)


def test_the_list_says_what_is_installed(server):
    states = {model["name"]: model["state"] for model in server.request(ROUTE)}
    assert states == dict.fromkeys(KNOWN, "installed") | {LINGBOT["14b"].name: "missing"}


def test_a_missing_model_says_what_to_do(server):
    inputs = {"model_name": LINGBOT["14b"].name, "precision": "int8"}
    with pytest.raises(RunError, match=r"no lingbot-world-v2-14b-causal-fast in .* Press Download models"):
        server.run({"1": {"class_type": "WiWConvertModel", "inputs": inputs}})
