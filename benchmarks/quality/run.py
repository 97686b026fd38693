"""Make and score every video that the output folder lacks."""

import argparse
import functools
import json
from pathlib import Path
from typing import NamedTuple

from tools.environment import ROOT
from tools.headless.options import TEST_MODEL
from tools.headless.pool import run_all
from tools.headless.server import RunError, Server
from tools.headless.session import fetch_missing, own_server, plain_errors
from wiw_core.backbone.downloads import UnavailableError
from wiw_core.files import atomic_write

from .clips import Clip, find_clips, prepared
from .measures import VGG, vgg_file
from .protocol import DRAFT, FULL, MODEL, TABLE_2, TRUE_VIEW
from .report import report
from .wiring import wired

LABELS = {None: "Draft, with no model", TEST_MODEL: "random weights, so noise"}


class Job(NamedTuple):
    clip: Clip
    path: str
    variant: str

    @property
    def name(self) -> str:
        return f"{self.clip.name}_{self.path}"

    def scores(self, out: Path) -> Path:
        return out / "scores" / self.variant / f"{self.name}.json"

    def video(self, out: Path) -> Path:
        return out / "videos" / self.variant / f"{self.name}.mp4"


def _write(path: Path, text: str) -> None:
    with atomic_write(path) as partial:
        partial.write_text(text, encoding="utf-8")


def _require_same_settings(out: Path, options: argparse.Namespace) -> None:
    settings = {
        "folder": str(options.folder),
        "model": options.model,
        "frames": options.frames,
        "lpips": not options.no_lpips,
    }
    if (file := out / "settings.json").is_file() and any(out.glob("scores/*/*.json")):
        if (before := json.loads(file.read_bytes())) != settings:
            raise ValueError(f"{out} holds a run with other settings ({before}). Give another --out.")
    else:
        _write(file, json.dumps(settings))


def _source(job: Job, out: Path, options: argparse.Namespace) -> Path:
    return prepared(job.clip, options.frames, out / "sources" / f"{job.clip.name}_{options.frames}.mp4")


def _make(job: Job, source: Path, out: Path, options: argparse.Namespace, with_da3: bool, server: Server) -> str:
    saver, scorer, graph = wired(server, options, job.clip, source, job.path, job.variant, with_da3)
    shown = server.run(graph)
    server.fetch(shown[saver]["images"][0], job.video(out))
    _write(job.scores(out), shown[scorer]["text"][0])
    return ", ".join(f"{name} {value:.3g}" for name, value in json.loads(shown[scorer]["text"][0])["pictures"].items())


def _make_all(jobs: list[Job], out: Path, options: argparse.Namespace) -> dict[str, str]:
    """Returns the errors. Models are fetched, and every clip is read, before the first is generated."""
    failed, sources = {}, {}
    for job in jobs:
        try:
            sources[job] = _source(job, out, options)
        except (ValueError, OSError) as error:
            failed[job.clip.name] = str(error)
    if not sources:
        return failed
    if not options.no_lpips:
        try:
            vgg_file()
        except Exception as error:  # the client's errors share no base class from one release to the next
            raise RunError(f"LPIPS needs {VGG}, which could not be downloaded. Run with --no-lpips.") from error
    with own_server(options, [Path(__file__).with_name("pack")]) as server:
        if not (options.draft or options.model == TEST_MODEL or server.has_gpu()):
            raise RunError("There is no CUDA GPU. Run with --draft or --model test.")
        job, with_da3 = max(sources, key=lambda each: each.clip.depth is None), not options.no_da3
        needed = functools.partial(wired, server, options, job.clip, sources[job], job.path, job.variant)
        fetch_missing(needed(False)[2], server, options)
        try:
            fetch_missing(needed(with_da3)[2], server, options)
        except UnavailableError as error:
            print(f"Cameras come from the solver alone, because {error}")
            with_da3 = False
        makers = {
            f"{job.variant}/{job.name}": functools.partial(_make, job, source, out, options, with_da3)
            for job, source in sources.items()
        }
        return failed | run_all([server], makers)


def run(options: argparse.Namespace) -> None:
    options.model = None if options.draft else options.model or MODEL
    out = (
        options.out or ROOT / "output" / f"quality_{options.folder.name}_{Path(options.model or DRAFT).stem}"
    ).absolute()
    variants = [DRAFT] if options.draft else [FULL, *(each for each in TABLE_2 if options.ablations and each != FULL)]
    with plain_errors():
        clips = find_clips(options.folder)[: options.clips or None]
        _require_same_settings(out, options)
        jobs = [
            Job(clip, path, variant)
            for clip in clips
            for path in ([TRUE_VIEW] if clip.pair else options.paths)
            for variant in variants
        ]
        left = [job for job in jobs if not (job.scores(out).exists() and job.video(out).exists())]
        print(f"{len(jobs) - len(left)} of {len(jobs)} videos are scored already in {out}", flush=True)
        failed = _make_all(left, out, options)
        finished = {
            each: [job.name for job in jobs if job.variant == each and job.scores(out).exists()] for each in variants
        }
        _write(out / "tables.md", tables := report(out, finished, LABELS.get(options.model, options.model)))
        print(f"\n{tables}")
        if failed:
            raise RunError(
                "These are not in the tables:\n" + "\n".join(f"{name}: {why}" for name, why in failed.items())
            )
