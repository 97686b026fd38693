"""Check Setup's scores pass right answers and fail wrong ones, and its report gives nobody away."""

import getpass
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from wiw_core.images import as_float, pick, resize
from wiw_core.sampling import kernels
from wiw_core.scene import sample
from wiw_core.scene.shot import set_up_shot
from wiw_core.selftest import machine, quality
from wiw_core.selftest.report import Outcome, Report, SkippedError, anonymous

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def scene():
    return sample.sample_scene()


@pytest.fixture
def user(monkeypatch):
    monkeypatch.setattr(Path, "home", lambda: Path("/srv/people/Zoë O'Neil"))
    monkeypatch.setattr(getpass, "getuser", lambda: "zoneil")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "/srv/people/Zoë O'Neil/ComfyUI/a.gguf is cut. Put it in models/vae.",
            "…/a.gguf is cut. Put it in models/vae.",
        ),
        ("No space in /srv/people/Zoë O'Neil", "No space in ~/…"),
        (r"No such file: 'C:\\Users\\Someone Else\\Client X\\a.mp4'", "No such file: '…/a.mp4'"),
        (r"\\nas\jobs\a.mp4 and D:/my jobs/b.mp4", "…/a.mp4 and …/b.mp4"),
        ("/tmp/torchinductor_zoneil", "…/torchinductor_…"),
        (
            "K/V needs 3 GiB/s. See https://pytorch.org/docs/a.html",
            "K/V needs 3 GiB/s. See https://pytorch.org/docs/a.html",
        ),
    ],
)
def test_paths_and_names_are_taken_out(user, text, expected):
    assert anonymous(text) == expected


@given(
    st.lists(st.from_regex(r"Q[a-z.é'-]{0,6}( Q[a-z]{0,4}){0,3}", fullmatch=True), min_size=1), st.sampled_from("/\\")
)
def test_no_folder_of_a_path_survives(folders, slash):
    assert "Q" not in anonymous(f"Cannot read {slash.join(['C:' * (slash != '/'), *folders, 'a.bin'])} (damaged).")


def test_a_check_that_raises_has_failed_and_the_rest_still_run(user):
    def raising(error):
        def check():
            raise error

        return check

    report = Report({"Python": "3"})
    report.run("First", raising(OSError("/srv/people/Zoë O'Neil/a.bin is damaged")))
    report.run("Second", raising(SkippedError("No model.")))
    report.run("Third", lambda: Outcome("passed", "Fine."))
    assert "1 passed, 1 failed, 1 skipped" in str(report) and "wrong with: First." in str(report)
    assert "OSError: …/a.bin is damaged" in str(report) and "Zoë" not in str(report)


def test_the_tiny_rollout_allows_rounding_and_catches_a_wrong_kernel(monkeypatch):
    assert machine.check_rollout(CPU, torch.bfloat16).status == "passed"
    right = kernels.aten._scaled_dot_product_flash_attention_for_cpu

    def wrong_in_bfloat16(q, k, v, attn_mask):
        return right(q, k, v.roll(int(q.dtype == torch.bfloat16), 2), attn_mask=attn_mask)

    monkeypatch.setattr(
        kernels, "aten", type("Aten", (), {"_scaled_dot_product_flash_attention_for_cpu": wrong_in_bfloat16})
    )
    assert machine.check_rollout(CPU, torch.bfloat16).status == "failed"


def test_the_vae_passes_a_soft_copy_and_fails_a_smear(scene):
    def through(size):
        return quality.check_vae(
            scene, (832, 464), lambda x: resize(x[0], size), lambda z: [resize(z, quality.VAE_CROP)]
        )

    assert (through((240, 180)).status, through((20, 11)).status) == ("passed", "failed")


def test_depth_passes_at_any_scale_and_fails_when_flat_inverted_or_nan(scene):
    true = pick(scene.depth[torch.tensor(quality.DEPTH_FRAMES)], (140, 84)).clamp(max=100)
    assert quality.check_depth(scene, 7 * true * (1 + 0.1 * torch.randn_like(true))).status == "passed"
    for wrong in (torch.ones_like(true), 1 / true, true * torch.nan, torch.rand_like(true)):
        assert quality.check_depth(scene, wrong).status == "failed"


def test_a_take_must_follow_the_second_camera(scene):
    shot = set_up_shot(scene, sample.second_camera(), 16000)
    view, size = quality.SecondView(shot, CPU), shot.working.size
    assert len(shot.working) == 13 and view.check_draft().status == "passed"  # so the shipped view is this camera's
    true, unmoved = resize(as_float(sample.second_view()), size), scene.colours(torch.arange(13), size)
    assert view.check_take(true + 0.04 * torch.randn_like(true)).status == "passed"
    for wrong in (unmoved, torch.rand_like(true), torch.full_like(true, 0.5), true * torch.nan):
        assert view.check_take(wrong).status == "failed"
