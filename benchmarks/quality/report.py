"""Gather the scores in an output folder, with VBench's and ViPE's if they are there, beside the paper's."""

import json
import shlex
import statistics
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch

from wiw_core.checks import DAMAGED_ARRAY

from .measures import camera_errors
from .protocol import FULL, TABLE_1, TABLE_2, TRUE_VIEW, VBENCH

Row = dict[str, float]
DECIMALS = {"TransError": 4, "SSIM": 3, "LPIPS": 3}
PAPERS_ESTIMATORS = ("Depth Anything 3", "ViPE")


def _means(rows: Sequence[Row]) -> Row:
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: statistics.fmean(row[name] for row in rows if name in row) for name in names}


def _vipe_errors(file: Path, target: torch.Tensor, distance: float) -> Row:
    try:
        with np.load(file, allow_pickle=False) as poses:
            return camera_errors(torch.from_numpy(poses["data"]), target[poses["inds"]], distance)
    except DAMAGED_ARRAY as error:
        raise ValueError(f"{file} is not ViPE's poses for a video of {len(target)} frames ({error}).") from error


def _vbench(folder: Path, names: Sequence[str]) -> Row:
    """From each video's own score, so that results for more or fewer videos than these are not passed off as theirs."""
    found: dict[str, Row] = {dimension: {} for dimension in VBENCH}
    for file in sorted(folder.glob("*_eval_results.json"), key=lambda each: each.stat().st_mtime):
        try:
            for dimension, (_, videos) in json.loads(file.read_bytes()).items():
                if dimension in found:
                    found[dimension] |= {Path(each["video_path"]).stem: float(each["video_results"]) for each in videos}
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise ValueError(f"{file} is not one of VBench's result files ({error!r}).") from error
    row = {
        VBENCH[dimension]: statistics.fmean(scores[name] for name in names)
        * (1 if dimension == "imaging_quality" else 100)
        for dimension, scores in found.items()
        if all(name in scores for name in names)
    }
    return row | ({"Overall": statistics.fmean(row.values())} if len(row) == len(VBENCH) else {})


def gather(out: Path, variant: str, names: Sequence[str]) -> tuple[Row, dict[str, list[Row]]]:
    """A variant's row of the tables, and each estimator's camera errors for the videos that it could follow."""
    pictures, cameras = [], dict[str, list[Row]]()
    for name in names:
        scores = json.loads((out / "scores" / variant / f"{name}.json").read_bytes())
        target, distance = torch.tensor(scores["target"]), scores["distance"]
        pictures.append(scores["pictures"])
        for estimator, poses in scores["cameras"].items():
            cameras.setdefault(estimator, []).extend(
                [camera_errors(torch.tensor(poses), target, distance)] if poses else []
            )
        if (file := out / "vipe" / variant / "pose" / f"{name}.npz").is_file():
            cameras.setdefault("ViPE", []).append(_vipe_errors(file, target, distance))
    counted = [name for name in PAPERS_ESTIMATORS if len(cameras.get(name, ())) == len(names)] or ["solver"]
    errors = _means([_means(cameras[name]) for name in counted])
    return _means(pictures) | errors | _vbench(out / "vbench" / variant, names), cameras


def _table(columns: Sequence[str], rows: Mapping[str, Row]) -> Iterator[str]:
    yield f"| | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|"
    for name, row in rows.items():
        cells = (f"{row[column]:.{DECIMALS.get(column, 2)}f}" if column in row else "–" for column in columns)
        yield f"| {name} | {' | '.join(cells)} |"


def report(out: Path, finished: Mapping[str, Sequence[str]], label: str) -> str:
    """`finished` has each variant's scored videos."""
    gathered = {variant: gather(out, variant, names) for variant, names in finished.items() if names}
    if not gathered:
        return "Nothing was scored."
    first = next(iter(gathered))
    rows = {f"{name} (paper)": row for name, row in TABLE_1.items()} | {f"**Here: {label}**": gathered[first][0]}
    reference = "true second views" if finished[first][0].endswith(TRUE_VIEW) else "the warp, where it has evidence"
    lines = ["## Table 1", "", *_table(list(next(iter(TABLE_1.values()))), rows), ""]
    lines += [
        f"Videos: {len(finished[first])}. Their pictures are scored against {reference}.",
        "The paper does not name its clips, its paths or what it scores against, so the rows compare only loosely.",
    ]
    by_estimator = {f"{name} (videos: {len(found)})": _means(found) for name, found in gathered[first][1].items()}
    lines += ["", *_table(("TransError", "RotError"), by_estimator)]
    if len(gathered) > 1:
        rows = {}
        for variant in (each for each in TABLE_2 if each in gathered):
            rows |= {
                f"{variant} (paper)": TABLE_2[variant],
                f"**{variant}** (videos: {len(finished[variant])})": gathered[variant][0],
            }
        lines += ["", "## Table 2", "", *_table(list(TABLE_2[FULL]), rows)]
    if lacking := [variant for variant, (row, _) in gathered.items() if "Overall" not in row]:
        lines += [
            "",
            "For VBench's columns, run this where VBench is installed, and then the same command again:",
            "",
            "```sh",
        ]
        for variant in lacking:
            places = ("--videos_path", str(out / "videos" / variant), "--output_path", str(out / "vbench" / variant))
            lines.append(
                shlex.join(["vbench", "evaluate", "--mode", "custom_input", *places, "--dimension", " ".join(VBENCH)])
            )
        lines.append("```")
    return "\n".join(lines) + "\n"
