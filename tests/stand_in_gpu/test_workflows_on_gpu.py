"""The shipped workflows in a real ComfyUI that has the stand-in for its GPU. Each class has one server."""

import pytest
import torch
from safetensors.torch import save_file

from support import graphs
from support.media import encode, ffmpeg, numbered, numbers
from tools.headless.graph import needed_by, nodes_of
from tools.headless.rewire import output_graph
from tools.headless.server import RunError
from tools.headless.stand_ins import CONFIG
from tools.stand_in_gpu.modes import Card
from tools.stand_in_gpu.server import stand_in_server

FRAMES, SIZE = 5, (160, 96)
OTHER_WORKFLOWS = pytest.mark.parametrize("name", [name for name in graphs.SHIPPED if name != "rerender"])


@pytest.fixture(scope="class")
def server(request, tmp_path_factory):
    with stand_in_server(tmp_path_factory.mktemp("gpu"), Card(request.cls.mode)) as running:
        encode(running.base / "input" / "numbered.mp4", numbered(FRAMES, SIZE))
        yield running


@pytest.fixture(scope="class")
def schemas(server):
    return server.request("/object_info")


@pytest.fixture
def rerender(schemas):
    graph = graphs.shipped("rerender", schemas, "numbered.mp4")
    graphs.inputs(graph, "WiWCameraMove")["move.degrees_right"] = 0.5
    return graph


def short(name, schemas):
    """A shipped workflow on the first frames of the sample."""
    graph = graphs.shipped(name, schemas)
    graphs.shorten(graph, schemas, 0.2)
    for node in nodes_of(graph, "WiWRetime"):
        node["inputs"] |= {"effect.extra_frames": 4} if "freeze" in node["inputs"]["effect"] else {}
    for node in nodes_of(graph, "WiWSceneFromImage"):
        node["inputs"]["frames"] = 5
    for node in nodes_of(graph, "WiWExtend"):
        node["inputs"]["extra_frames"] = 12
    return graph


class AnyNvidiaCard:
    def test_rerender_from_estimated_depth(self, server, rerender):
        assert numbers(graphs.render(server, rerender, draft=True).frames) == list(range(FRAMES))
        assert graphs.render(server, rerender).frames.shape == (FRAMES, *SIZE[::-1], 3)

    @pytest.mark.slow
    @pytest.mark.parametrize("precision", ["bf16", "int8", "fp8"])
    def test_a_lora_changes_the_take_and_leaves_no_trace(self, server, schemas, rerender, precision):
        layer, width = "diffusion_model.blocks.0.ffn.0", CONFIG.width
        lora = {"lora_down": torch.randn(4, width), "lora_up": 0.2 * torch.randn(CONFIG.ffn_width, 4)}
        (folder := server.base / "models/loras").mkdir(exist_ok=True)
        save_file({f"{layer}.{name}.weight": part for name, part in lora.items()}, folder / f"{precision}.safetensors")
        graphs.inputs(rerender, "WiWLoadModel")["precision"] = precision
        patcher = graphs.inputs(rerender, "WiWAttentionPatcher")
        plain, before = patcher["model"], graphs.render(server, rerender).frames
        loading = {"model": plain, "lora_name": f"{precision}.safetensors"}
        patcher["model"] = graphs.add(rerender, schemas, "LoraLoaderModelOnly", **loading)
        assert not torch.equal(graphs.render(server, rerender).frames, before)
        patcher["model"], patcher["ewa_steps"] = plain, patcher["ewa_steps"] + " "  # so that no cached take is used
        assert torch.equal(graphs.render(server, rerender).frames, before)


class EveryWorkflow(AnyNvidiaCard):
    @pytest.mark.slow
    @OTHER_WORKFLOWS
    def test_draft_and_take(self, server, schemas, name):
        if (name, self.mode) == ("motion_transfer", "static"):
            pytest.skip("it takes minutes, and uses the GPU as orbit_person does; dynamic VRAM runs it")
        graph = short(name, schemas)
        draft, take = (graphs.render(server, graph, draft).frames for draft in (True, False))
        assert draft.shape == take.shape and draft.shape[1:] == (360, 640, 3) and not torch.equal(draft, take)

    @pytest.mark.slow
    def test_correspondences_and_8_bit_keys(self, server, schemas, rerender):
        sampler = graphs.inputs(rerender, "WiWSampler")
        links = graphs.add(rerender, schemas, "WiWCorrespondences", shot=sampler["shot"], vae=sampler["vae"])
        graphs.inputs(rerender, "WiWAttentionPatcher")["correspondences"], sampler["kv_cache"] = links, "8-bit"
        shown = server.run(output_graph(rerender, draft=False)[1])
        assert "Frame memory (8-bit, lossy)" in shown[graphs.key(rerender, "WiWSampler")]["text"][0]


class TestDynamicVram(EveryWorkflow):
    mode = "dynamic"

    @pytest.mark.parametrize("size", ["2560x1440", pytest.param("3840x2160", marks=pytest.mark.slow)])
    def test_history_bank_takes_a_large_source(self, server, schemas, rerender, size):
        clip = ffmpeg("-f", "lavfi", "-i", f"testsrc=s={size}", "-frames:v", 2, server.base / "input" / f"{size}.mp4")
        graphs.inputs(rerender, "LoadVideo")["file"] = clip.name
        bank = graphs.add(rerender, schemas, "WiWHistoryBank", shot=graphs.inputs(rerender, "WiWWarp")["shot"])[0]
        assert len(server.run(needed_by(rerender, bank))[bank]["images"]) == 1


@pytest.mark.slow
class TestStaticVram(EveryWorkflow):
    mode = "static"


@pytest.mark.slow
class TestDynamicVramOnAFullCard(AnyNvidiaCard):
    mode = "dynamic-full"


@pytest.mark.slow
class TestStaticVramOnAFullCard(AnyNvidiaCard):
    mode = "static-full"


@pytest.mark.slow
class TestApple:
    mode = "apple"

    def test_run_refuses_the_sampler_at_once_and_still_makes_the_draft(self, server, rerender):
        ran = []
        with pytest.raises(RunError, match=r"Sampler cannot run on this GPU.*Draft"):
            graphs.render(server, rerender, report=lambda kind, data: ran.append(kind))
        assert "executing" not in ran
        draft_saver, take_saver = (output_graph(rerender, draft)[0] for draft in (True, False))
        job = server.request("/prompt", {"prompt": rerender})["prompt_id"]
        assert numbers(graphs.render(server, rerender, draft=True).frames) == list(range(FRAMES))
        made = server.request(f"/history/{job}")[job]["outputs"]
        assert draft_saver in made and take_saver not in made

    @OTHER_WORKFLOWS
    def test_the_draft_and_all_other_geometry(self, server, schemas, name):
        graph = short(name, schemas)
        assert graphs.render(server, graph, draft=True).frames.shape[1:] == (360, 640, 3)
        for key, node in graph.items():
            part = needed_by(graph, key)
            if node["class_type"] in ("WiWPreviewEvidence", "WiWHistoryBank") and not nodes_of(part, "WiWSampler"):
                assert server.run(part)[key]["images"]
