"""Smooth small maps of inverse depth in time, along the optical flow.

Each pixel gets the value of a straight line that is fitted to its own past and future, so a steady approach is kept as
it is, even at the ends of a clip. The fit needs only five sums, which are carried along in each direction.
"""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np

from ..media.flow import quick_flow, reversed_flow, warp_plane

BLOCK, LOOK_AHEAD = 20, 20  # frames that are finished together, and frames beyond them that are held for their sake
# The weight that is kept from one frame to the next. Limbs swing to and fro in depth, so moving things get less.
STILL_DECAY, MOVING_DECAY = 0.85, 0.6
MOVING_PIXELS = 0.5  # flow that differs this much from what the camera's motion gives is a thing's own motion
MAX_GREY_CHANGE = 14.0  # levels of 255: a pixel that changes more has been covered, or its flow is wrong
# Half the weight is lost at a change of inverse depth of this many times the clip's jitter, or on still things,
# which cannot really change, of that and this fraction of the inverse depth.
JITTERS, STILL_CHANGE = 4.0, 0.1
MAX_BEND = 0.04  # a pixel that misses its neighbours' mean by this fraction of its inverse depth straddles an edge
SLOPE_DAMPING = 2.0  # frames²: keeps the line from tilting to pass through a few noisy values
MIN_RELIEF = 0.04  # inverse depth that varies by less than this fraction nearby is one surface, with one correction


class Small(NamedTuple):
    """One frame at the size at which flow is found."""

    grey: np.ndarray  # [h, w] bytes
    inverse_depth: np.ndarray  # [h, w]


class Correction(NamedTuple):
    """Inverse depth is to be multiplied by `scale`, and then have `offset` added. All three are [h, w].

    Both are smooth, so they can be enlarged. Across an edge they still give each side its own correction.
    """

    scale: np.ndarray
    offset: np.ndarray
    disagreement: np.ndarray  # how far the frame's inverse depth was from what its neighbours in time say


class _Link(NamedTuple):
    """From each pixel of a frame to the same point in the frame before or after."""

    flow: np.ndarray  # [h, w, 2]
    weight: np.ndarray
    change: np.ndarray  # that frame's inverse depth less this one's


class _Linked(NamedTuple):
    inverse_depth: np.ndarray
    before: _Link | None
    after: _Link | None


def _own_motion(flow: np.ndarray, inverse_depth: np.ndarray) -> np.ndarray:
    """The square of the flow [h, w] that is left after a robust fit of what a moving camera gives to a still scene."""
    size, flow, inverse_depth = inverse_depth.shape[::-1], flow[::2, ::2], inverse_depth[::2, ::2]
    height, width = inverse_depth.shape
    x, y = np.meshgrid(*(np.linspace(-1, 1, length, dtype=np.float32) for length in (width, height)))
    terms = np.stack((np.ones_like(x), x, y, x * x, x * y, inverse_depth, x * inverse_depth, y * inverse_depth))
    known, seen = terms[:, ::4, ::4].reshape(len(terms), -1), flow[::4, ::4].reshape(-1, 2)
    misses = seen - np.median(seen, axis=0)
    for _ in range(4):
        weighted = known / (1 + np.square(misses).sum(1) / MOVING_PIXELS**2) ** 2
        fit = np.linalg.solve(weighted @ known.T + 1e-2 * np.eye(len(terms), dtype=np.float32), weighted @ seen)
        misses = seen - known.T @ fit
    return cv2.resize(np.square(np.tensordot(fit.T, terms, 1) - flow.transpose(2, 0, 1)).sum(0), size)


def _on_surface(inverse_depth: np.ndarray, jitter: float) -> np.ndarray:
    """Near 1 within a surface, and near 0 on an edge, where a small error in the flow is a large one in depth."""
    bend = (inverse_depth - cv2.blur(inverse_depth, (3, 3))) / (MAX_BEND * np.abs(inverse_depth) + jitter)
    return 1 / (1 + np.square(cv2.dilate(np.square(bend), np.ones((3, 3), np.uint8))))


def _link(frame: Small, other: Small, flow: np.ndarray, moving: np.ndarray, jitter: float) -> _Link:
    planes = cv2.merge((other.grey.astype(np.float32), other.inverse_depth, np.ones_like(moving)))
    grey, inverse_depth, inside = cv2.split(warp_plane(planes, flow))
    covered = np.maximum(inside, 1e-3)
    unlike = cv2.blur(np.square((grey / covered - frame.grey) / MAX_GREY_CHANGE), (3, 3))
    change = inverse_depth / covered - frame.inverse_depth
    allowed = JITTERS * jitter + STILL_CHANGE * (1 - moving) * np.abs(frame.inverse_depth)
    doubt = 1 + np.square(unlike) + np.square(np.square(change / allowed))
    decay = STILL_DECAY + (MOVING_DECAY - STILL_DECAY) * moving
    return _Link(flow, decay * inside * _on_surface(frame.inverse_depth, jitter) / doubt, change)


def _linked(frames: Iterable[Small], jitter: float) -> Iterator[_Linked]:
    frames = iter(frames)
    frame, before = next(frames), None
    for following in frames:
        flow = quick_flow(frame.grey, following.grey)
        back, own = reversed_flow(flow), _own_motion(flow, frame.inverse_depth)
        moving = own / (own + MOVING_PIXELS**2)
        yield _Linked(frame.inverse_depth, before, _link(frame, following, flow, moving, jitter))
        frame, before = following, _link(following, frame, back, warp_plane(moving, back), jitter)
    yield _Linked(frame.inverse_depth, before, None)


def _carry(sums: np.ndarray, link: _Link | None) -> np.ndarray:
    """A frame's sums [5, h, w], from those of the frame that `link` leads to.

    With w a sample's weight, t its distance in frames, and c its inverse depth less the pixel's own, they are the sums
    of w, wt, wt², wc and wtc over the samples on that side.
    """
    if link is None:
        return np.zeros_like(sums)
    w, wt, wtt, wc = cv2.split(warp_plane(cv2.merge(list(sums[:4])), link.flow))
    w += 1
    wc += w * link.change
    wtc = warp_plane(sums[4], link.flow) + wt * link.change + wc
    return np.stack((w, wt + w, wtt + 2 * wt + w, wc, wtc)) * link.weight


def _correction(inverse_depth: np.ndarray, past: np.ndarray, future: np.ndarray) -> Correction:
    w, wtt, wc = 1 + past[0] + future[0], past[2] + future[2], past[3] + future[3]
    wt, wtc = future[1] - past[1], future[4] - past[4]
    wtt += SLOPE_DAMPING * w
    change = (wtt * wc - wt * wtc) / (w * wtt - wt * wt)

    # Fit the change to the inverse depth round each pixel, as a guided filter does. Pixels with a long history count
    # most, so those on edges and those just uncovered follow their own surface.
    weight = np.square(w - 1) + 0.01
    total = cv2.blur(weight, (3, 3))
    depth, mean, square, product = (
        cv2.blur(weight * each, (3, 3)) / total
        for each in (inverse_depth, change, np.square(inverse_depth), inverse_depth * change)
    )
    slope = (product - depth * mean) / (np.abs(square - depth * depth) + np.square(MIN_RELIEF * depth) + 1e-6)
    slope = slope.clip(-0.5, 0.5)
    return Correction(1 + slope, mean - slope * depth, np.abs(mean))


def corrections(frames: Iterable[Small], jitter: float) -> Iterator[Correction]:
    """One for each frame of a shot, at most BLOCK + LOOK_AHEAD frames after that frame is read.

    `jitter` is the size of a typical point's second difference in inverse depth.
    """
    linked = _linked(frames, jitter)
    held = list(itertools.islice(linked, BLOCK + LOOK_AHEAD))
    past = np.zeros((5, *held[0].inverse_depth.shape), np.float32)
    while held:
        future, futures = np.zeros_like(past), []
        for number in reversed(range(len(held))):
            future = _carry(future, held[number].after)
            if number < BLOCK:
                futures.append(future)
        while futures:
            frame = held.pop(0)
            past = _carry(past, frame.before)
            yield _correction(frame.inverse_depth, past, futures.pop())
        held += itertools.islice(linked, BLOCK)
