"""Make and inspect video files with tools other than the pack's own."""

import json
import shutil
import subprocess
from dataclasses import dataclass
from fractions import Fraction

import av
import numpy as np
import torch

from support.needs import require


def ffmpeg(*arguments):
    require(shutil.which("ffmpeg"), "ffmpeg on the PATH")
    subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, arguments)], check=True)
    return arguments[-1]


def numbered(frames, size=(96, 64)):
    """Frames [T, H, W, 3] as bytes, each with its number in binary as ten bars."""
    bits = (torch.arange(frames)[:, None] >> (torch.arange(size[0]) * 10 // size[0])) & 1
    return (40 + 170 * bits).byte()[:, None, :, None].expand(-1, size[1], -1, 3).contiguous()


def numbers(frames):
    width = frames.shape[2]
    bars = frames[:, frames.shape[1] // 2, [int((bit + 0.5) * width / 10) for bit in range(10)], 1].float()
    return ((bars > (127 if frames.dtype == torch.uint8 else 0.5)).long() << torch.arange(10)).sum(1).tolist()


def encode(path, frames, *options, rate="24"):
    """Write bytes [T, H, W, 3] with ffmpeg. `options` may add inputs."""
    raw = path.with_name("frames.raw")
    raw.write_bytes(frames.numpy().tobytes())
    size = f"{frames.shape[2]}x{frames.shape[1]}"
    ffmpeg("-f", "rawvideo", "-pix_fmt", "rgb24", "-s", size, "-r", rate, "-i", raw, *options, path)
    raw.unlink()
    return path


def click_at(seconds):
    """An ffmpeg input: silence with one short beep."""
    return "-f", "lavfi", "-i", f"aevalsrc='between(t,{seconds},{seconds + 0.02})*sin(6000*t)':d=4:s=48000"


@dataclass
class Probe:
    frames: torch.Tensor
    times: list
    rate: Fraction
    click: float | None  # when the sound first gets loud


def probe(source):
    with av.open(source if hasattr(source, "read") else str(source), "r") as container:
        pictures, click = [], None
        for frame in container.decode(*container.streams.video, *container.streams.audio):
            if isinstance(frame, av.VideoFrame):
                pictures.append((frame.time, torch.from_numpy(frame.to_ndarray(format="rgb24"))))
            elif click is None and len(loud := np.flatnonzero(np.abs(frame.to_ndarray()[0]) > 0.2)):
                click = frame.time + loud[0] / frame.sample_rate
        times, frames = zip(*pictures)
        return Probe(torch.stack(frames), list(times), container.streams.video[0].average_rate, click)


def streams(file, kind="v"):
    """What ffprobe says of the file's video or audio streams."""
    require(shutil.which("ffprobe"), "ffprobe on the PATH")
    command = ["ffprobe", "-v", "error", "-select_streams", kind, "-show_streams", "-of", "json", file]
    return json.loads(subprocess.check_output(command))["streams"]
