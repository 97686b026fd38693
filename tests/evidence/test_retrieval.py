import dataclasses

import pytest
import torch

from benchmarks.history import PATHS, path_shot, score
from support.jobs import SIZE, take_of
from support.needs import slow
from support.scenes import moved, wall
from wiw_core.camera.moves import Timing
from wiw_core.evidence.blocks import OWN
from wiw_core.evidence.retrieval import diverse_best
from wiw_core.evidence.retrieval_chart import COLOURS, retrieval_chart
from wiw_core.memory.window import Window
from wiw_core.sampling.shot_job import plan_history, shot_job
from wiw_core.scene.shot import set_up_shot


@pytest.mark.parametrize("path", ["Pan 150°", slow("Orbit 170°"), slow("Truck")])
def test_on_the_way_back_the_choice_covers_nine_tenths_of_what_the_best_could(path):
    shot = path_shot(*PATHS[path])
    history = plan_history(shot, latents=3)
    assert len(scores := score(shot, history, 3)) >= 2 and min(alone for alone, _ in scores) >= 0.9
    for chunk, reads in enumerate(history.reads):
        assert len(set(reads)) == len(reads) <= 3 and not {n for _, n in reads} & set(Window().sees(4 * chunk))


@pytest.mark.parametrize(
    ("move", "amounts"), [*PATHS.values(), ("dolly", {"distance_in": -1.5}), ("pan", {"degrees_right": 0})]
)
def test_a_path_that_never_returns_reads_nothing(move, amounts):
    assert not any(plan_history(path_shot(move, amounts, 125, returning=False)).reads)


def test_a_near_copy_of_a_chosen_view_is_passed_over():
    scores = torch.tensor([[1, 1, 1, 0, 0], [1, 1, 0.99, 0, 0], [0, 0, 0, 1, 0]])
    assert diverse_best(scores, torch.ones(5), 3) == [0, 2]


def test_another_take_is_read_at_the_same_moment_whenever_the_camera_faces_its_way():
    scene = wall(77, SIZE)
    away = moved(scene, "pan", Timing(0, -1, "linear", True), degrees_right=200)
    still, shot = (set_up_shot(scene, camera, SIZE[0] * SIZE[1]) for camera in (scene.camera, away))
    take = take_of(shot_job(still, [torch.ones(3, 16)], 0), torch.zeros(16, 20, 8, 12), still)
    history = plan_history(shot, [take])
    assert not history.reads[2] and history.reads[4] and all(run != OWN and n >= 16 for run, n in history.reads[4])
    chart = (retrieval_chart(history.reads, Window().sees, [20], 0) * 255).round()
    marked = (chart[80:] == torch.tensor(COLOURS["read again"])).all(-1)
    assert marked.any(1).diff().sum() == 2 * sum(map(bool, history.reads)) and not marked[:, :375].any()


def test_nothing_is_read_from_before_a_cut():
    scene = wall(189, SIZE)
    away = moved(scene, "pan", Timing(0, -1, "linear", True), degrees_right=150)
    whole, cut = (
        plan_history(set_up_shot(each, away, 96 * 64)) for each in (scene, dataclasses.replace(scene, breaks=(94,)))
    )
    assert any(whole.reads) and not any(cut.reads)
