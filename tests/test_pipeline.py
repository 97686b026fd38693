"""What scripts and the Sampler node both get: a plan, resuming, and refusal of what does not belong together."""

import dataclasses

import pytest
import torch

from support.jobs import CONFIG, SIZE, PoolingCodec, tiny_model
from support.progress import Recorder
from support.scenes import moved, offset, wall
from wiw_core import pipeline, warp
from wiw_core.editing.edit import edit_scene
from wiw_core.evidence.encode import encode_view
from wiw_core.evidence.links import find_correspondences
from wiw_core.memory.managed import PlainModel
from wiw_core.memory.plan import Memory
from wiw_core.sampling.job import Guidance
from wiw_core.sampling.shot_job import plan_history
from wiw_core.sampling.take import Kept
from wiw_core.sampling.take_file import load_take, save_take
from wiw_core.scene.extend import extend
from wiw_core.scene.fingerprint import MismatchError
from wiw_core.scene.shot import set_up_shot

TEXT = torch.randn(9, CONFIG.text_width)


def shot_of(scene, camera=None):
    return set_up_shot(scene, camera or scene.camera, SIZE[0] * SIZE[1])


@pytest.fixture
def generate(tmp_path):
    def run(shot, model=None, codec=None, **options):
        return pipeline.generate(
            shot, model or tiny_model(), codec or PoolingCodec(), [TEXT], cache=tmp_path, **options
        )

    return run


def changed_from(scene, frame):
    """The same tripod clip, in which a small thing appears."""
    frames = scene.frames.clone()
    frames[frame:, 30:34, 40:44] = 1 - frames[frame:, 30:34, 40:44].round()
    return dataclasses.replace(scene, frames=frames)


def edited(scene):
    mask = torch.zeros(1, *SIZE[::-1])
    mask[:, 10:12, 10:12] = 1
    return edit_scene(scene, scene.frames[0], mask, follow=False)


def test_finished_work_is_kept_so_the_same_job_samples_nothing(generate):
    shot, codec, resumed, again = shot_of(wall(40, SIZE)), PoolingCodec(), Recorder(), Recorder()
    stopped = Recorder(KeyboardInterrupt, after_units=6)
    with pytest.raises(KeyboardInterrupt):
        generate(shot, codec=codec, progress=stopped)
    assert "Peak" in stopped.messages[0] and codec.encoded == 12
    take = generate(shot, codec=codec, progress=resumed)
    assert resumed.messages[0] == "Resumed after chunk 1 of 3" and sum(resumed.units) == 8 and codec.encoded == 12

    fresh = PoolingCodec()
    assert torch.equal(generate(dataclasses.replace(shot), codec=fresh, progress=again).latents, take.latents)
    assert again.messages == ["Resumed after chunk 3 of 3"] and not again.checks and not fresh.encoded


def test_a_change_to_any_layer_of_the_model_or_to_the_vae_starts_afresh(generate):
    shot, tuned = shot_of(wall(5, SIZE)), tiny_model()
    tuned.blocks[1].ffn[0].weight.mul_(1.5)
    takes = [generate(shot), generate(shot, tuned), generate(shot, codec=PoolingCodec(2.0))]
    assert len({float(take.latents.sum()) for take in takes}) == 3


def test_a_job_that_cannot_fit_is_refused_before_anything_is_encoded(generate, monkeypatch):
    monkeypatch.setattr(PlainModel, "free_memory", lambda self: Memory(None, 2**20))
    with pytest.raises(MemoryError, match="lower megapixels"):
        generate(shot_of(wall(5, SIZE)), codec=(codec := PoolingCodec()))
    assert not codec.encoded


@pytest.mark.parametrize(("frames", "start"), [(1, 0), (14, 0), (30, 1)])
def test_decoding_gives_the_delivered_frames_and_no_others(generate, frames, start):
    scene = wall(frames, SIZE)
    take = generate(shot_of(scene, offset(scene.camera, (start, 0, 0))))
    everything = torch.cat(list(PoolingCodec().decoder()(take.latents)))
    assert torch.equal(torch.cat(list(pipeline.decode(take, PoolingCodec()))), everything[list(take.delivered)])


@pytest.mark.parametrize("what", ["view", "evidence", "correspondences", "history"])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda scene: changed_from(scene, 4), "frame 4, the clip shows another picture"),
        (edited, "frame 0, the edit differs"),
        (lambda scene: dataclasses.replace(scene, depth=2 * scene.depth), "frame 0, the depth differs"),
    ],
    ids=["another tripod clip", "edited", "other depth"],
)
def test_nothing_from_another_scene_is_accepted_under_the_same_camera(generate, what, change, message):
    scene, encode = wall(9, SIZE), PoolingCodec().encode
    theirs, ours, view = shot_of(scene), shot_of(change(scene)), warp(scene, shot_of(scene).working)
    options = {
        "evidence": lambda: {"evidence": [encode_view(view, theirs, encode)]},
        "view": lambda: {"evidence": [encode_view(view, ours, encode)]},
        "correspondences": lambda: {"guidance": Guidance(correspondences=find_correspondences(theirs, encode))},
        "history": lambda: {"history": plan_history(theirs)},
    }
    with pytest.raises(MismatchError, match=f"The {what} was made for another shot: at {message}"):
        generate(ours, **options[what]())


@pytest.fixture
def saved(generate, tmp_path):
    scene = wall(40, SIZE)
    save_take(generate(shot_of(scene)), tmp_path / "a.take.safetensors")
    return scene, load_take(tmp_path / "a.take.safetensors")


def test_a_kept_take_needs_its_own_clip_only_for_as_long_as_it_is_kept(generate, saved):
    scene, take = saved
    with pytest.raises(MismatchError, match=r"at frame 4, the clip shows another picture.*Redo from frame 4"):
        generate(shot_of(changed_from(scene, 4)), kept=Kept(take, 20))
    noisy = dataclasses.replace(scene, frames=(scene.frames * 255).round() / 255, depth=scene.depth * 1.1)
    for fitting in (shot_of(changed_from(scene, 13)), shot_of(noisy), shot_of(*extend(scene, scene.camera, 20))):
        assert torch.equal(generate(fitting, kept=Kept(take, 20), seed=1).latents[:, :4], take.latents[:, :4])


def test_a_shared_take_must_be_of_the_same_scene_under_any_camera(saved):
    scene, take = saved
    assert plan_history(shot_of(scene, moved(scene, "pan", degrees_right=20)), [take]).takes == (take,)
    for other in (wall(40, SIZE), changed_from(scene, 30), edited(scene)):
        with pytest.raises(MismatchError, match=r"another picture|edit differs"):
            plan_history(shot_of(other), [take])


def test_a_take_with_no_fingerprint_is_checked_by_its_first_image_and_its_camera(generate, saved):
    scene, take = saved[0], dataclasses.replace(saved[1], content=None, vae_mark=None)
    assert generate(shot_of(scene), codec=PoolingCodec(2.0), kept=Kept(take, 20)).content is not None
    with pytest.raises(MismatchError, match="starts from another picture"):
        plan_history(shot_of(wall(40, SIZE)), [take])
    with pytest.raises(MismatchError, match="the camera differs"):
        generate(shot_of(scene, moved(scene, "pan", degrees_right=20)), kept=Kept(take, 30))


def test_a_take_is_refused_under_another_vae_but_not_under_another_precision(generate, saved):
    scene, take = saved
    generate(shot_of(scene), codec=PoolingCodec(1.003), kept=Kept(take, 20))
    for options in ({"kept": Kept(take, 20)}, {"history": plan_history(shot_of(scene), [take])}):
        with pytest.raises(MismatchError, match="another VAE"):
            generate(shot_of(scene), codec=PoolingCodec(1.1), **options)
