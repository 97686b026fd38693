"""Time reading and saving, and see that memory stays level: python -m benchmarks.delivery

The sample is enlarged to 1080p and repeated. Saving is timed on finished frames, so it leaves out Draft and Finish.
FFmpeg's command makes the same format from the same frames, with the same encoder settings.
"""

import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil
import torch
from torch import Tensor

from wiw_core.images import resize
from wiw_core.media.playback import Playback
from wiw_core.media.video_reader import read_video
from wiw_core.render.save import Result, save_result
from wiw_core.scene.sample import sample_scene

from .meters import machine

SIZE, SHORT, LONG = (1920, 1080), 6, 36
FFMPEG = {
    "H.264": "-c:v libx264 -preset veryfast -crf 14 -pix_fmt yuv420p a.mp4",
    "ProRes 422 HQ": "-c:v prores_ks -profile:v hq -pix_fmt yuv422p10le a.mov",
    "ProRes 4444": "-c:v prores_ks -profile:v 4444 -pix_fmt yuv444p10le a.mov",
    "lossless video": "-c:v ffv1 -level 3 a.mkv",
    "PNG frames": "%04d.png",
    "EXR frames": "-c:v exr -format half -compression zip16 %04d.exr",
}


def milliseconds(call: Callable[[], object], frames: int) -> float:
    start = time.perf_counter()
    call()
    return 1000 * (time.perf_counter() - start) / frames


def row(kind: str, frames: Tensor, folder: Path) -> str:
    used = []

    def render() -> Iterator[Tensor]:
        for number in range(LONG):
            used.append(psutil.Process().memory_info().rss / 2**20)
            yield frames[[number % SHORT]]

    ours = milliseconds(lambda: save_result(Result(render, LONG, Playback()), folder / "ours", "a", kind), LONG)
    saved = folder / "ours" if "frames" in kind else next((folder / "ours").iterdir())
    read = milliseconds(lambda: read_video(saved), LONG)
    frames.numpy().tofile(folder / "frames.raw")
    source = f"-stream_loop {LONG // SHORT - 1} -f rawvideo -pix_fmt rgb24 -s {SIZE[0]}x{SIZE[1]} -i frames.raw"
    command = f"ffmpeg -v error {source} {FFMPEG[kind]}".split()
    theirs = milliseconds(lambda: subprocess.run(command, cwd=folder, check=True), LONG)
    return f"| {kind} | {ours:.0f} | {theirs:.0f} | {read:.0f} | {used[-1] - used[-LONG // 4]:+.0f} |"


def main() -> None:
    frames = resize(sample_scene().frames[torch.arange(SHORT)], SIZE).contiguous()
    print("| ms a frame | Saving | FFmpeg's command | Reading it back | MiB gained over the last quarter |")
    for kind in FFMPEG:
        with tempfile.TemporaryDirectory() as folder:
            print(row(kind, frames, Path(folder)), flush=True)
    print(machine())


if __name__ == "__main__":
    main()
