"""Check Setup, as a node in the browser and as a command."""

from argparse import Namespace

import pytest

from support import browser
from tools.environment import newest_frontend
from tools.headless.check_setup import check_setup
from tools.headless.private import private_server


def statuses(report):
    lines = (line for line in report.splitlines() if line.startswith(("PASSED", "FAILED", "SKIPPED")))
    return {line[8:].partition(":")[0]: line.split()[0] for line in lines}


MACHINE = dict.fromkeys(("Video files", "Kernels", "Tiny rollout", "Draft"), "PASSED")
MODELS = ("VAE", "Depth", "Generation")


@pytest.mark.slow
def test_untrained_models_are_found_and_run_and_never_pass(server):
    shown = server.run({"1": {"class_type": "WiWCheckSetup", "inputs": {"models": "run untrained"}}})["1"]
    report = shown["wiw_report"][0]
    assert statuses(report) == MACHINE | dict.fromkeys(MODELS, "SKIPPED") and not shown["wiw_failed"], report
    assert report.count("It ran, but") == 3 and "ComfyUI: 0." in report and str(server.base) not in report


@pytest.mark.slow
def test_random_weights_that_are_taken_for_trained_ones_fail_the_command(server, capsys):
    with pytest.raises(SystemExit) as stopped:
        check_setup(Namespace(server=[server.url], model=None, models=None, comfyui=None, overrides=[]))
    found = statuses(report := capsys.readouterr().out)
    assert stopped.value.code == 1 and found["VAE"] == found["Depth"] == "FAILED" and found["Generation"] != "PASSED"
    assert "Error" not in report


@pytest.mark.slow
def test_with_no_models_the_command_says_what_it_skipped_and_downloads_nothing(command, tmp_path):
    result = command("--check-setup", "--models", tmp_path)
    assert result.returncode == 0 and statuses(result.stdout) == MACHINE | dict.fromkeys(MODELS, "SKIPPED")
    assert "No Wan 2.1 VAE was found in models/vae" in result.stdout and not list(tmp_path.iterdir())


def test_options_for_a_shot_are_refused(command):
    result = command("--check-setup", "--seed", 0)
    assert result.returncode == 2 and "cannot go with --seed" in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("newest", [False, True], ids=["pinned", "newest"])
def test_the_report_shows_on_the_node_and_the_button_copies_it(host, tmp_path, newest):
    arguments = ["--front-end-root", newest_frontend()] if newest else []
    with private_server(tmp_path, arguments=arguments) as server, browser.open_frontend(server) as page:
        page.context.grant_permissions(["clipboard-read"])
        page.evaluate("""() => {
            app.graph.clear()
            const node = LiteGraph.createNode("WiWCheckSetup")
            app.graph.add(node)
            app.canvas.centerOnNode(node)
        }""")
        report = next(iter(browser.queue(page, server)["outputs"].values()))["wiw_report"][0]
        page.get_by_role("button", name="Copy report").click()
        page.screenshot(path=tmp_path / "node.png")
        assert page.locator(".wiw-report textarea").is_visible() and not page.errors
        assert page.evaluate("() => navigator.clipboard.readText()") == report
