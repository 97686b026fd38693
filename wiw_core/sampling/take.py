"""A run's result, and going on from it."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..backbone.identity import Identity
from ..camera.camera import Camera
from ..camera.steps import CameraSteps
from ..checks import require_shape
from ..grid import CHUNK, frame_count, latent_of, latent_shape

SAME_POSE = 1e-3  # allows for a scene that was estimated again on another day


@dataclass(frozen=True, eq=False)
class Take:
    """A run's latents and all that conditioned them. Its keys and values follow from these alone."""

    latents: Tensor  # [16, latents, h, w], fp32, normalised
    image: Tensor  # [H, W, 3] in 0..1
    prompts: Sequence[Tensor]  # for each chunk
    camera: CameraSteps
    path: Camera  # its shot's working camera
    delivered: range  # the frames of `path` between the lead-in and the padding
    model: Identity

    def __post_init__(self) -> None:
        count, size = len(self.camera), self.camera.size
        require_shape("A take's latents", self.latents.shape, latent_shape(count, size))
        require_shape("A take's first image", self.image.shape, (*size[::-1], 3))
        for prompt in self.prompts:
            require_shape("A take's prompt", prompt.shape, ("tokens", self.model.config.text_width))
        if len(self.prompts) * CHUNK != count or len(self.path) != frame_count(count) or self.path.size != size:
            raise ValueError(f"A take of {count} latents needs a prompt for each chunk and a pose for each frame.")
        if not 0 <= self.delivered.start < self.delivered.stop <= len(self.path):
            raise ValueError(f"A take of {len(self.path)} frames cannot deliver {self.delivered}.")

    def lead_in_for(self, camera: Camera) -> int | None:
        """Its own, if `camera` starts where it did. A faster move later on would otherwise shorten the lead-in."""
        return self.delivered.start if self.path[[self.delivered.start]].agrees(camera[:1], SAME_POSE) else None

    def require_model(self, model: Identity) -> None:
        if not self.model.matches(model):
            differs = "other weights" if self.model.config == model.config else f"{self.model}; this one has {model}"
            raise ValueError(f"The take was made with another model ({differs}). Load the model that made it.")

    def require_size(self, camera: Camera) -> None:
        if self.path.size != camera.size:
            raise ValueError(
                f"The take was made at {self.path.size}, and this shot works at {camera.size}. "
                "Connect the take to Set Up Shot too, so that the shot takes its size."
            )


@dataclass(frozen=True, eq=False)
class Kept:
    """The part of a take that a new run begins with."""

    take: Take
    redo_from: int | None = None  # a delivered frame; None keeps all that can be kept

    def __post_init__(self) -> None:
        if self.redo_from is not None and not 0 <= self.redo_from < len(self.take.delivered):
            raise ValueError(f"The take has frames 0 to {len(self.take.delivered) - 1}, and no {self.redo_from}.")

    def chunks(self, frames: int) -> int:
        """How many chunks begin a shot of `frames` delivered frames. A longer shot cannot keep one with padding."""
        lead_in, had = self.take.delivered.start, len(self.take.delivered)
        first_new = had if self.redo_from is None else self.redo_from
        if first_new >= frames:
            return latent_of(lead_in + frames - 1) // CHUNK + 1
        return latent_of(lead_in + first_new) // CHUNK

    def require_start_of(self, path: Camera, delivered: range, image: Tensor) -> None:
        """Raise unless a shot with that working camera and first image begins as the take did."""
        take = self.take
        take.require_size(path)
        if not (chunks := self.chunks(len(delivered))):
            return
        if delivered.start != take.delivered.start:
            raise ValueError(
                "The shot's lead-in differs from the take's. Start the camera where the take's did, "
                "and connect the take to Set Up Shot too."
            )
        if (image - take.image).abs().max() > 2 / 255:
            raise ValueError("The take starts from another picture than this shot. Use its clip and its edit.")
        shared = min(frame_count(chunks * CHUNK), delivered.stop, take.delivered.stop)
        if (differing := torch.nonzero(~path[:shared].agrees(take.path[:shared], SAME_POSE))).numel():
            frame = max(0, int(differing[0]) - delivered.start)
            raise ValueError(
                f"The camera differs from the take's at frame {frame}, which is to be kept. "
                f"Redo from frame {frame}, or start the new move later."
            )
