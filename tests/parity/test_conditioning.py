import pytest
import torch

from benchmarks import golden
from wiw_core.backbone.conditioning import camera_rays, image_condition
from wiw_core.backbone.rope import rope_table, rotate
from wiw_core.camera.steps import camera_steps, latent_moments
from wiw_core.images import as_float
from wiw_core.sampling.schedule import schedule

CAMERAS, CAMERA_SETTINGS = golden.load("02_camera")


@pytest.mark.parametrize("name", [key.removesuffix(".plucker") for key in CAMERAS if key.endswith(".plucker")])
def test_camera(name, device):
    poses = CAMERAS[f"{name}.poses"]
    if f"{name}.source_poses" in CAMERAS:
        poses = CAMERAS[f"{name}.source_poses"] @ poses
    camera = golden.camera(poses, CAMERAS, CAMERA_SETTINGS)
    latents = CAMERAS[f"{name}.plucker"].shape[1]
    steps = camera_steps(camera, latents)
    rays = camera_rays(steps.steps.to(device), steps.intrinsics.to(device), steps.size)

    golden.assert_matches(camera.intrinsics[0], CAMERAS["intrinsics_scaled"], CAMERA_SETTINGS)
    golden.assert_matches(latent_moments(camera, latents).c2w, CAMERAS[f"{name}.latent_poses"], CAMERA_SETTINGS)
    golden.assert_matches(steps.steps, CAMERAS[f"{name}.relative_poses"], CAMERA_SETTINGS)
    golden.assert_matches(rays, CAMERAS[f"{name}.plucker"], CAMERA_SETTINGS)


def test_image_condition():
    tensors, settings = golden.load("03_condition")

    def encode(frames):
        clip = torch.cat(list(frames)).permute(3, 0, 1, 2) * 2 - 1
        golden.assert_matches(clip, tensors["vae_input"][:, : clip.shape[1]], settings)
        return tensors["vae_output"]

    condition = image_condition(as_float(tensors["frame0"]), settings["latent_frames"], encode)
    golden.assert_matches(condition, tensors["y"], settings)


def test_schedule():
    tensors, settings = golden.load("04_schedule")
    for shift in settings["shifts"]:
        steps, name = schedule(shift), f"shift{shift:g}"
        clean = torch.stack([step.clean(tensors["x_t"], tensors["flow"]) for step in steps])
        assert [step.timestep for step in steps] == tensors[f"{name}.timesteps"].tolist()
        found = {
            "sigma_x0": torch.tensor([step.sigma_clean for step in steps]),
            "sigma_renoise": torch.tensor([step.sigma_noisy for step in steps[1:]]),
            "x0": clean,
            "x_next": torch.stack([step.noised(before, tensors["eps"]) for step, before in zip(steps[1:], clean)]),
        }
        for key, value in found.items():
            golden.assert_matches(value, tensors[f"{name}.{key}"], settings)


def test_rope(device):
    tensors, settings = golden.load("05_rope")
    latents, rows, columns = settings["grid"]
    x = tensors["x"].to(device)
    for start in settings["starts"]:
        table = rope_table(torch.arange(start, start + latents), rows, columns, x.shape[-1]).to(device)
        golden.assert_matches(rotate(x, table), tensors[f"start{start}"], settings)
