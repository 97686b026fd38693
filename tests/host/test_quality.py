"""python -m benchmarks.quality, on the ray-traced courtyard."""

import json
import math
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image

from benchmarks.quality.clips import find_clips
from benchmarks.quality.measures import camera_errors, picture_scores
from benchmarks.quality.protocol import TABLE_2, VBENCH
from support.media import encode, probe
from support.scenes import court, offset, random_poses, true_view
from tools.environment import ROOT
from wiw_core.camera.poses import from_rotvec, pose
from wiw_core.images import as_bytes

FRAMES = tuple(range(0, 72, 8))


def quality(host, *arguments):
    line = [sys.executable, "-m", "benchmarks.quality", "--comfyui", host, "--no-lpips", *map(str, arguments)]
    result = subprocess.run(line, cwd=ROOT, capture_output=True, text=True, encoding="utf-8")
    return result.stdout + result.stderr


def row(text, name):
    lines = [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines()]
    at = next(number for number, cells in enumerate(lines) if cells and name in cells[0])
    header = next(cells for cells in reversed(lines[:at]) if cells and not cells[0])
    return {column: float(cell) for column, cell in zip(header[1:], lines[at][1:]) if cell != "–"}


def write_depth(folder, depth):
    folder.mkdir(parents=True)
    for number, each in enumerate(depth):
        Image.fromarray((each * 1000).clamp(max=65535).numpy().astype(np.uint16)).save(folder / f"{number}.png")


@pytest.mark.slow
def test_a_draft_is_scored_against_the_true_second_view_with_vbench_and_vipe(host, tmp_path):
    (scene, source), pair, out = court(FRAMES), tmp_path / "pairs" / "court yard", tmp_path / "out"
    right = offset(scene.camera, (0.25, 0, 0))
    write_depth(pair / "depth", scene.depth)
    encode(pair / "video.mp4", as_bytes(scene.frames), "-crf", "4")
    truth = probe(encode(pair / "video_right.mp4", as_bytes(true_view(right, source).frames), "-crf", "4")).frames / 255
    intrinsics = dict(
        zip(("fx", "fy", "cx", "cy"), (scene.camera.intrinsics[0] - torch.tensor([0, 0, 0.5, 0.5])).tolist())
    )
    (pair / "cameras.json").write_text(
        json.dumps(intrinsics | {"c2w": source.c2w.tolist(), "c2w_right": right.c2w.tolist()})
    )
    arguments = (pair.parent, "--draft", "--out", out, "--no-da3")
    found = row(quality(host, *arguments), "Here")

    def psnr(frames):
        return float((-10 * (frames - truth).square().mean((1, 2, 3)).log10()).mean())

    video = out / "videos/draft/court yard_true_view.mp4"
    assert (
        found["PSNR"] == pytest.approx(psnr(probe(video).frames / 255), abs=0.3)
        and found["PSNR"] > psnr(scene.frames) + 6
    )
    assert found["RotError"] < 0.3 and found["TransError"] < 0.1 and "Overall" not in found

    results = {
        name: [0, [{"video_path": str(video), "video_results": 80 if "imaging" in name else 0.8}]] for name in VBENCH
    }
    (out / "vbench/draft").mkdir(parents=True), (out / "vipe/draft/pose").mkdir(parents=True)
    (out / "vbench/draft/results_eval_results.json").write_text(json.dumps(results))
    turned = torch.cat((right.c2w[:1], offset(right, rotvec=(0, math.radians(9), 0)).c2w[1:]))
    np.savez(out / f"vipe/draft/pose/{video.stem}.npz", data=turned.numpy(), inds=np.arange(9))
    again = quality(host, *arguments)
    assert "1 of 1 videos are scored already" in again and "vbench evaluate" not in again
    assert (row(again, "Here")["Overall"], row(again, "Here")["RotError"]) == (80, 8)
    assert "other settings" in quality(host, *arguments, "--frames", 5)


@pytest.mark.slow
def test_one_flag_runs_every_ablation_on_a_davis_folder(host, tmp_path):
    scene, frames = court(tuple(range(0, 72, 2)), (128, 72))[0], tmp_path / "DAVIS/JPEGImages/480p/robot"
    frames.mkdir(parents=True)
    for number, frame in enumerate(as_bytes(scene.frames)):
        Image.fromarray(frame.numpy()).save(frames / f"{number:05}.jpg", quality=98)
    write_depth(tmp_path / "DAVIS/depth/robot", scene.depth)
    text = quality(
        host,
        tmp_path / "DAVIS",
        "--model",
        "test",
        "--ablations",
        "--paths",
        "pan_left",
        "--frames",
        33,
        "--out",
        tmp_path,
    )
    assert "so noise" in text and all("RotError" in row(text, f"**{variant}**") for variant in TABLE_2), text
    videos = [probe(tmp_path / "videos" / variant / "robot_pan_left.mp4").frames for variant in TABLE_2]
    assert {video.shape for video in videos} == {(33, 72, 128, 3)} and len({int(video.sum()) for video in videos}) == 6


def test_openvid_clips_get_their_captions(tmp_path):
    (tmp_path / "video").mkdir()
    for name in ("b.mp4", "a.mp4", "._a.mp4"):
        (tmp_path / "video" / name).touch()
    (tmp_path / "OpenVid-1M.csv").write_bytes('\ufeffVideo; Caption;fps\r\na.mp4; "A dog, running.";24\r\n'.encode())
    assert [(clip.name, clip.caption) for clip in find_clips(tmp_path)] == [("a", "A dog, running."), ("b", "")]


def test_camera_errors_ignore_the_world_frame_and_scale_and_nothing_else():
    target = random_poses(7, 0, 0.3)
    moved = random_poses(1, 1) @ pose(target[:, :3, :3], 5 * target[:, :3, 3])
    assert camera_errors(moved, target, 1) == pytest.approx({"RotError": 0, "TransError": 0}, abs=1e-9)
    line = pose(torch.eye(3).double().expand(3, 3, 3), torch.tensor([[0, 0, 0], [1, 0, 0], [2, 0, 0]]).double())
    assert camera_errors(line.flip(0), line, 1)["TransError"] == pytest.approx(0.5)
    panning = pose(from_rotvec(torch.tensor([[0, 0, 0], [0, math.radians(6), 0]])), torch.zeros(2, 3))
    assert camera_errors(line[:2], panning, 1) == pytest.approx({"RotError": 3})


def test_pictures_are_scored_only_where_asked():
    reference, scored = torch.rand(32, 32, 3) * 0.8, torch.arange(32).expand(32, 32) < 16
    spoilt = reference.where(scored[..., None], 0)
    assert picture_scores([(spoilt, reference, scored)], None) == pytest.approx({"PSNR": 60, "SSIM": 1})
    assert picture_scores([(spoilt + 0.1, reference, scored), (spoilt, reference, scored & False)], None)[
        "PSNR"
    ] == pytest.approx(20)
