"""What the paper reports, and our guesses at what it leaves out."""

import csv
from pathlib import Path
from typing import Any

FRAMES = 81
SEED = 42
MODEL = "14b"
PIXELS = 832 * 480

# The kinds of move, and the 30 degrees, of the canonical paths in the authors' code.
PATHS: dict[str, dict[str, Any]] = {
    "orbit_left": {"move": "orbit", "move.degrees_right": -30, "move.degrees_up": 0},
    "orbit_right": {"move": "orbit", "move.degrees_right": 30, "move.degrees_up": 0},
    "pan_left": {"move": "pan", "move.degrees_right": -30},
    "tilt_up": {"move": "tilt", "move.degrees_up": 30},
    "dolly_in": {"move": "dolly", "move.distance_in": 0.3},
    "truck_right": {"move": "truck", "move.distance_right": 0.3},
}
TRUE_VIEW = "true_view"  # the path of a clip that has a second view

FULL, DRAFT = "full", "draft"
VBENCH = {
    "aesthetic_quality": "Aesth.",
    "imaging_quality": "Img.",
    "temporal_flickering": "Flick.",
    "motion_smoothness": "Smooth.",
    "subject_consistency": "Subj.",
    "background_consistency": "Bg.",
    "dynamic_degree": "Dyn.",
}


def _published(name: str) -> dict[str, dict[str, float]]:
    header, *rows = csv.reader(Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines())
    return {row[0]: dict(zip(header[1:], map(float, row[1:]))) for row in rows}


TABLE_1, TABLE_2 = _published("table_1.csv"), _published("table_2.csv")  # the figures in the World in World paper
