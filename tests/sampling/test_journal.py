import dataclasses
import os

import pytest
import torch

from support.jobs import generate, tiny_job, tiny_model
from support.progress import Recorder
from wiw_core.sampling import journal as journals
from wiw_core.sampling.journal import Journal, digest
from wiw_core.sampling.rollout import rollout
from wiw_core.sampling.schedule import SeededNoise


def test_a_stopped_run_resumes_and_a_damaged_chunk_is_made_again(tmp_path):
    job, condition = tiny_job(5)
    whole, stop = generate(job, condition), Recorder(MemoryError, after_units=12)
    with pytest.raises(MemoryError):
        list(Journal(tmp_path, digest(job)).recording(rollout(tiny_model(), job, condition, progress=stop)))
    journal = Journal(tmp_path, digest(tiny_job(5)[0]))
    assert torch.equal(torch.cat(journal.finished(), dim=1), whole[:, :12])
    last = next(tmp_path.glob("*/2.safetensors"))
    last.write_bytes(last.read_bytes()[:-4] + bytes(4))
    kept = journal.finished()
    assert len(kept) == 2
    assert torch.equal(generate(dataclasses.replace(job, kept=kept), condition), whole)


def test_any_change_to_a_job_gives_it_another_name():
    job, _ = tiny_job(cgar=True)
    nudged = job.evidence[0].latents.clone()
    nudged[3, 5, 2, 1] += 1e-6
    changes = [
        {},
        {"noise": SeededNoise(1)},
        {"noise": lambda chunk, step, shape: torch.zeros(shape)},
        {"noise": lambda chunk, step, shape: torch.ones(shape)},
        {"shift": 4.1},
        {"prompts": [*job.prompts[:2], job.prompts[0] * 2]},
        {"evidence": [dataclasses.replace(job.evidence[0], latents=nudged)]},
        {"evidence": [dataclasses.replace(job.evidence[0], steps=frozenset({0, 1}))]},
        {"guidance": dataclasses.replace(job.guidance, cgar=1.0)},
    ]
    assert len({digest(dataclasses.replace(job, **change)) for change in changes}) == len(changes)


def test_what_is_kept_for_resuming_is_bounded_and_never_stops_a_run(tmp_path, monkeypatch):
    for name in range(9):
        list(Journal(tmp_path, str(name)).recording([torch.ones(3)]))
        os.utime(tmp_path / f"job-{name}", (now := (tmp_path.stat().st_mtime - 100 + name), now))
    assert len(list(tmp_path.iterdir())) == 9
    monkeypatch.setattr(journals, "MAX_TOTAL_BYTES", 4 * next(tmp_path.glob("*/*")).stat().st_size)
    Journal(tmp_path, "0")  # queued again, so it is now the newest
    assert sorted(path.name for path in tmp_path.iterdir()) == ["job-0", "job-6", "job-7", "job-8"]
    os.utime(tmp_path / "job-8", (0, 0))
    Journal(tmp_path, "7")
    assert not (tmp_path / "job-8").exists()
    (blocked := tmp_path / "file").touch()
    assert len(list(Journal(blocked, "a").recording([torch.ones(3)] * 2))) == 2
