"""A run's result, and going on from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from torch import Tensor

from ..backbone.identity import Identity, same_weights
from ..camera.camera import Camera
from ..camera.steps import CameraSteps
from ..checks import require_shape
from ..grid import CHUNK, frame_count, latent_of, latent_shape
from ..scene.fingerprint import SAME_SAVED_POSE, THUMBNAIL_SIZE, Content, Fingerprint, MismatchError, require_match

if TYPE_CHECKING:  # the sampler imports with torch alone, and a scene needs more
    from ..scene.shot import Shot

SAME_IMAGE = 2 / 255  # two decoders of one clip may round a colour differently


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
    vae_mark: Tensor | None = None  # its codec's `mark`. Like `content`, None in a version 1 take
    content: Content | None = None  # of its scene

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
        if self.content:
            require_shape("A take's thumbnails", self.content.thumbnails.shape, ("frames", *THUMBNAIL_SIZE, 3))
            require_shape("A take's edited regions", self.content.edited.shape, self.content.thumbnails.shape[:3])
            if self.content.painting is not None:
                require_shape("A take's painting", self.content.painting.shape, (3, 3, *THUMBNAIL_SIZE))

    @property
    def fingerprint(self) -> Fingerprint:
        return Fingerprint(self.path, self.content)

    def lead_in_for(self, camera: Camera) -> int | None:
        """The take's lead-in, if `camera` starts where the take did. A faster move would otherwise shorten it."""
        return self.delivered.start if self.path[[self.delivered.start]].agrees(camera[:1], SAME_SAVED_POSE) else None

    def require_model(self, model: Identity, vae_mark: Tensor | None = None) -> None:
        """Raise unless the same model, LoRAs and VAE made it. A VAE or LoRA that was not recorded passes."""
        if not self.model.matches(model):
            differs = "other weights" if self.model.config == model.config else f"{self.model}; this one has {model}"
            raise MismatchError(f"The take was made with another model ({differs}). Load the model that made it.")
        if None not in (self.model.loras, model.loras) and self.model.loras != model.loras:
            had = "other LoRAs, or other strengths" if self.model.loras else "no LoRA"
            raise MismatchError(f"The take was made with {had}. Give the Sampler the model as it was then.")
        if self.vae_mark is not None and vae_mark is not None and not same_weights(self.vae_mark, vae_mark):
            raise MismatchError("The take was made with another VAE. Load the VAE that made it.")

    def require_world_of(self, shot: "Shot") -> None:
        """Raise unless it is a run in the same scene as `shot`, under any camera."""
        self.require_start_in(shot)
        require_match("The take", self.fingerprint, shot.fingerprint, "Share a take of this scene.", cameras=False)

    def require_start_in(self, shot: "Shot") -> None:
        """Raise unless it has the shot's size, and its first image is a frame of the shot's scene."""
        if (bars := shot.scene.playback.letterbox) and bars.are_in(self.image):
            raise MismatchError(
                "The take has the clip's black bars in its picture, and this scene leaves them out. "
                "Turn on keep_bars in the node that makes the scene."
            )
        if self.path.size != shot.working.size:
            raise MismatchError(
                f"The take was made at {self.path.size}, and this shot works at {shot.working.size}. "
                "Connect the take to Set Up Shot too, so that the shot takes its size."
            )
        first = self.path[:1].nearest_frames.clamp(0, len(shot.scene) - 1)
        if (shot.scene.colours(first, self.path.size)[0] - self.image).abs().max() > SAME_IMAGE:
            raise MismatchError("The take starts from another picture than this scene has. Use its clip and its edit.")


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

    def require_start_of(self, shot: "Shot") -> None:
        """Raise unless `shot` is the take's own for as long as it is kept."""
        take, chunks = self.take, self.chunks(len(shot.camera))
        if not chunks:
            return
        take.require_start_in(shot)
        if shot.lead_in != take.delivered.start:
            raise MismatchError(
                "The shot's lead-in differs from the take's. Start the camera where the take's did, "
                "and connect the take to Set Up Shot too. If you changed nothing, turn on use_take_camera there."
            )
        frames = min(frame_count(chunks * CHUNK), shot.delivered.stop, take.delivered.stop)
        remedy = (
            "That frame is to be kept. Redo from frame {frame}, or make the change later. "
            "If you changed nothing, turn on use_take_camera in Set Up Shot."
        )
        require_match("The take", take.fingerprint, shot.fingerprint, remedy, frames=frames, lead_in=shot.lead_in)
