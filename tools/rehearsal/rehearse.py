"""The rehearsal's steps, in order."""

import argparse
import itertools
import tempfile
from collections.abc import Sequence
from pathlib import Path

import av

from wiw_core.backbone.catalogue import TEXT_ENCODER
from wiw_core.memory.plan import GIB

from ..environment import host_folder
from ..headless.in_process import import_pack
from . import checks
from .hub import checksum, mock_hub
from .meter import Stage, metered_run
from .weights import path_on_hub, write_missing

SMALL = ("WiWSetUpShot.megapixels=0.016", "WiWEstimateDepth.resolution=252")


def _opening(video: Path, frames: int, target: Path) -> Path:
    """The clip's first frames as a file of their own, without sound."""
    with av.open(str(video)) as source, av.open(str(target), "w") as output:
        given = source.streams.video[0]
        stream = output.add_stream("ffv1", given.average_rate)
        stream.width, stream.height, stream.pix_fmt = given.width, given.height, "yuv420p"
        for frame in (*itertools.islice(source.decode(given), frames), None):
            output.mux(stream.encode(frame))
    return target


def _print_table(stages: Sequence[Stage]) -> None:
    print(f"\n{'Stage':32}{'CPU s':>8}{'Allocated GiB':>16}{'With mapped files':>20}")
    for stage in stages:
        if stage.cpu_seconds >= 1:
            memory = f"{stage.peak_allocated / GIB:16.1f}{stage.peak_resident / GIB:20.1f}"
            print(f"{stage.title:32}{stage.cpu_seconds:8.0f}{memory}", flush=True)


def rehearse(options: argparse.Namespace) -> bool:
    """Whether every check passed."""
    import_pack(host_folder())
    write_missing(root := options.cache / "hub")
    for file in root.rglob("[!.]*.safetensors"):
        checksum(file)  # ahead of the run, so that the hub lists its files at once
    with tempfile.TemporaryDirectory(dir=options.cache, prefix="run-") as name, mock_hub(root) as hub:
        (models := Path(name) / "models").mkdir()
        clip = _opening(options.video, options.frames, Path(name) / "clip.mkv") if options.frames else options.video
        result = options.cache / "result.mp4"
        arguments = ["rerender", "--model", "1.3b", "--models", models, "--video", clip, "--out", result]
        arguments += [f"--set={setting}" for setting in (*SMALL, *options.set)]
        status, stages = metered_run([str(argument) for argument in arguments], hub.environment)
        _print_table(stages)
        if status:
            return False
        print(f"\nThe mock hub sent {hub.sent_bytes / 1e9:.1f} GB.", flush=True)
        verdicts = [checks.video_is_finished(clip, result), checks.ram_is_as_planned(stages)]
    verdicts.append(checks.prompt_is_padded(path_on_hub(root, TEXT_ENCODER)))
    for passed, figures in verdicts:
        print(f"{'Passed' if passed else 'FAILED'}: {figures}")
    return all(passed for passed, _ in verdicts)
