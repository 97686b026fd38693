"""Tell whether two things were made from the same clip, through the same camera."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..camera.camera import Camera
from ..images import as_bytes, pick, size_of

THUMBNAIL_SIZE = (32, 32)
SAME_COLOUR = 3  # levels of 255 in a thumbnail: more than another decoder or a second encoding moves them
SAME_DEPTH = 0.02  # as a fraction of the depth
DEPTH_QUANTILES = (0.25, 0.5, 0.75)  # these follow both the scale and the offset of a frame's inverse depth
SAME_POSE, SAME_SAVED_POSE = 1e-5, 1e-3  # the second allows for a scene that was estimated again on another day
ENDED = "one clip has ended and the other has not"


class Content(NamedTuple):
    """A summary of each filmed frame of a scene. It is compared within a tolerance, which a hash could not be."""

    thumbnails: Tensor  # [T, 32, 32, 3], bytes, of the unedited clip; black where `edited`
    edited: Tensor  # [T, 32, 32], true where an edit withholds the picture
    depth: Tensor | None = None  # [T, 3], quantiles of inverse depth. A take leaves it out, since estimates vary
    painting: Tensor | None = None  # [3, 3, 32, 32], bytes, from `summarise_painting`; None with no edit


def summarise_painting(image: Tensor, mask: Tensor) -> Tensor:
    """The mean, highest and lowest colour in each cell of a grid over the masked part of `image` [1, H, W, 3].

    The grid covers only the mask's bounding box and keeps the extremes, so a change of a few pixels is not diluted.
    """
    inside = pick(mask, size_of(image))[0]
    planes = (image[0] * inside[..., None]).permute(2, 0, 1)
    if inside.any():
        (top, left), (bottom, right) = (corner.tolist() for corner in inside.nonzero().aminmax(dim=0))
        planes = planes[:, top : bottom + 1, left : right + 1]
    highest, lowest = (sign * F.adaptive_max_pool2d(sign * planes, THUMBNAIL_SIZE) for sign in (1, -1))
    return as_bytes(torch.stack((F.adaptive_avg_pool2d(planes, THUMBNAIL_SIZE), highest, lowest)))


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """What a thing was made from."""

    camera: Camera  # through which it shows the scene; its times say which frames
    content: Content | None  # None where that was not recorded, as in a version 1 take


class Difference(NamedTuple):
    frame: int
    what: str


class MismatchError(ValueError):
    """Two things that do not belong together have met."""


def _content_difference(found: Content, expected: Content, frames: Tensor, edits: bool) -> Difference | None:
    """The first of those source frames that differs, as an index into `frames`."""
    in_found, in_expected = frames < len(found.thumbnails), frames < len(expected.thumbnails)
    both, at = in_found & in_expected, frames.clamp(max=min(len(found.thumbnails), len(expected.thumbnails)) - 1)
    recoloured = (found.thumbnails[at].short() - expected.thumbnails[at]).abs().amax(-1) > SAME_COLOUR
    if not edits:
        recoloured &= ~(found.edited[at] | expected.edited[at])
    reedited = (found.edited[at] != expected.edited[at]).flatten(1).any(1)
    if found.painting is not None and expected.painting is not None:
        reedited |= (found.painting.short() - expected.painting).abs().max() > SAME_COLOUR
    tests = {
        ENDED: in_found != in_expected,
        "the edit differs": both & reedited & edits,
        "the clip shows another picture": both & recoloured.flatten(1).any(1),
    }
    if found.depth is not None and expected.depth is not None:
        tests["the depth differs"] = both & ~torch.isclose(found.depth[at], expected.depth[at], rtol=SAME_DEPTH).all(1)
    failures = [Difference(int(failed.nonzero()[0]), what) for what, failed in tests.items() if failed.any()]
    return min(failures, key=lambda failure: failure.frame, default=None)


def _camera_difference(found: Fingerprint, ours: Camera, frames: int | None) -> Difference | None:
    theirs = found.camera
    if frames is None and (len(theirs), theirs.size) != (len(ours), ours.size):
        return Difference(0, f"it has {len(theirs)} frames at {theirs.size}, not {len(ours)} at {ours.size}")
    if frames is not None and frames > len(ours):
        return Difference(len(ours), ENDED)
    is_take = found.content is None or found.content.depth is None
    moved = ~theirs[:frames].agrees(ours[:frames], SAME_SAVED_POSE if is_take else SAME_POSE)
    return Difference(int(moved.nonzero()[0]), "the camera differs") if moved.any() else None


def require_match(
    name: str,
    found: Fingerprint,
    expected: Fingerprint,
    remedy: str,
    *,
    frames: int | None = None,
    cameras: bool = True,
    edits: bool = True,
    lead_in: int = 0,
) -> None:
    """Raise unless the thing called `name` belongs where `expected` does. `remedy` may name the `{frame}`.

    With `frames`, only that many of the camera's first frames must agree. Without `cameras`, only the clips must, for
    as long as both last. Without `edits`, an edited version of the same clip will do.
    """
    difference = _camera_difference(found, expected.camera, frames) if cameras else None
    if not difference and found.content and expected.content:
        common = torch.arange(min(len(found.content.thumbnails), len(expected.content.thumbnails)))
        shown = found.camera[:frames].nearest_frames if cameras else common
        difference = _content_difference(found.content, expected.content, shown, edits)
    if difference:
        frame = max(0, difference.frame - lead_in)
        raise MismatchError(
            f"{name} was made for another shot: at frame {frame}, {difference.what}. {remedy.format(frame=frame)}"
        )
