"""Random jobs for a tiny model."""

import itertools

import torch

from benchmarks.jobs import random_job
from wiw_core.backbone.checkpoint import random_model
from wiw_core.backbone.config import Config
from wiw_core.backbone.identity import identity_of
from wiw_core.camera.camera import centred_intrinsics, still_camera
from wiw_core.codec import Codec
from wiw_core.grid import frame_count
from wiw_core.sampling.rollout import rollout
from wiw_core.sampling.take import Take

CONFIG = Config(width=48, ffn_width=64, layers=3, heads=2, text_width=16)
SIZE = (96, 64)


def tiny_model(device="cpu"):
    return random_model(CONFIG).to(device)


def tiny_job(chunks=3, **options):
    return random_job(CONFIG, SIZE, chunks, **options)


def generate(job, condition, device="cpu", model=None, **options):
    return torch.cat(list(rollout(model or tiny_model(device), job, condition, device, **options)), dim=1)


def take_of(job, latents, shot=None):
    """Without `shot`, its path and first image are placeholders."""
    path = shot.working if shot else still_camera(frame_count(len(job.camera)), centred_intrinsics(SIZE), SIZE)
    image, delivered = (shot.image, shot.delivered) if shot else (torch.rand(*SIZE[::-1], 3), range(len(path)))
    content = shot and shot.scene.content._replace(depth=None)
    return Take(latents, image, job.prompts, job.camera, path, delivered, identity_of(tiny_model()), None, content)


class PoolingCodec(Codec):
    """Stands in for the VAE: a latent is its last frame, shrunk, and decodes to that frame again."""

    def __init__(self, gain=1.0):
        self.gain, self.mark, self.encoded = gain, torch.tensor([gain]), 0

    def encoder(self):
        def encode(batches):
            frames = torch.cat(list(batches))[::4]
            self.encoded += len(frames)
            colours = torch.nn.functional.avg_pool2d(frames.permute(3, 0, 1, 2), 8)
            return self.gain * colours.repeat(6, 1, 1, 1)[:16]

        return encode

    def decoder(self):
        counts = itertools.chain([1], itertools.repeat(4))

        def decode(latents):
            for latent in latents[:3].unbind(1):
                picture = torch.nn.functional.interpolate(latent[None] / self.gain, scale_factor=8)
                yield picture.permute(0, 2, 3, 1).expand(next(counts), -1, -1, -1)

        return decode
