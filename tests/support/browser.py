"""The real frontend in Chromium."""

import contextlib
import json
import shutil

from support.needs import require
from tools.headless.options import WORKFLOWS

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@contextlib.contextmanager
def open_frontend(server, size=(1900, 1100)):
    """A page with our nodes registered. Its uncaught errors collect in `page.errors`."""
    from playwright.sync_api import sync_playwright

    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    require(chromium, "Chromium on the PATH")
    server.request("/api/settings", {"Comfy.TutorialCompleted": True})
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        page = browser.new_page(viewport={"width": size[0], "height": size[1]})
        page.errors = []
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        page.route(lambda url: not url.startswith((server.url, "blob:", "data:")), lambda route: route.abort())
        page.goto(server.url)
        ready = "() => Boolean(window.LiteGraph?.registered_node_types?.WiWSampler && window.app?.extensionManager)"
        page.wait_for_function(ready, timeout=120_000)
        page.wait_for_timeout(2000)  # the frontend opens its own first workflow a moment later
        yield page
        browser.close()


def load(page, name):
    workflow = json.loads((WORKFLOWS / f"{name}.json").read_bytes())
    page.evaluate("async (workflow) => { await app.loadGraphData(workflow) }", workflow)


def set_widget(page, node_type, name, value):
    script = """([type, name, value]) => {
        for (const node of app.graph.findNodesByType(type)) node.widgets.find((w) => w.name === name).value = value
    }"""
    page.evaluate(script, [node_type, name, value])


def queue(page, server):
    """Press Run, and return the run's history."""
    before = set(server.request("/history"))
    page.evaluate("async () => { await app.queuePrompt(0) }")
    for _ in range(1200):
        if finished := [result for job, result in server.request("/history").items() if job not in before]:
            return finished[0]
        page.wait_for_timeout(250)
    raise TimeoutError("The frontend's run did not finish.")
