"""scripting.txt is the part of version 0.2.0's manual that is about scripts, unchanged."""

from pathlib import Path
from types import SimpleNamespace

import torch

from support import manual
from support.jobs import PoolingCodec
from wiw_core.sampling.take import Kept
from wiw_core.scene.sample import BODY

PAGE = Path(__file__).with_name("scripting.txt").read_text(encoding="utf-8")


def test_the_examples_and_every_call_in_the_table_run(tmp_path, monkeypatch):
    chunks, encode = [], PoolingCodec().encode
    given = {"torch": torch, "encode": encode, "decode": lambda latents: latents, "show": chunks.append}
    names = manual.run_examples(PAGE, tmp_path, monkeypatch, **given, **manual.footage())
    old = SimpleNamespace(**names | manual.table_names(PAGE))
    shot, job, latents = old.shot, old.job, torch.cat(chunks, dim=1)
    assert latents.shape == job.latent_shape and latents.isfinite().all()
    assert len(old.path) == 2 and old.view.support.mean() > 0.5

    avatar = old.fit_avatar(old.read_body(BODY, old.scene), old.scene)
    body, rest = old.render_avatar(avatar, old.scene, old.warp(old.scene, shot.working))
    assert 0 < body.support.mean() < rest.support.mean()

    take = old.Take(
        latents, shot.image, job.prompts, job.camera, shot.working, shot.delivered, old.identity_of(old.model)
    )
    old.take_file.save_take(take, file := tmp_path / "a.take.safetensors")
    take, condition = old.take_file.load_take(file), old.image_condition(shot.image, len(shot.steps), encode)

    def generate(take_conditions=(), **options):
        again = old.shot_job(shot, [old.text], 42, [old.evidence], old.Guidance(), **options)
        return torch.cat(list(old.rollout(old.model, again, condition, take_conditions=take_conditions)), dim=1)

    assert torch.equal(generate(kept=Kept(take, 4)), latents)
    shared = generate([condition], history=old.plan_history(shot, [take]))
    assert shared.shape == latents.shape and shared.isfinite().all()
