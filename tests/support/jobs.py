"""Random jobs for a tiny model."""

import torch

from benchmarks.jobs import random_job
from wiw_core.backbone.checkpoint import random_model
from wiw_core.backbone.config import Config
from wiw_core.sampling.rollout import rollout

CONFIG = Config(width=48, ffn_width=64, layers=3, heads=2, text_width=16)
SIZE = (96, 64)


def tiny_model(device="cpu"):
    return random_model(CONFIG).to(device)


def tiny_job(chunks=3, **options):
    return random_job(CONFIG, SIZE, chunks, **options)


def generate(job, condition, device="cpu", model=None, **options):
    return torch.cat(list(rollout(model or tiny_model(device), job, condition, device, **options)), dim=1)
