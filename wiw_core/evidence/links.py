"""Correspondences (paper eq. 4): for each target token, the source token that shows the same surface."""

import itertools
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from ..camera.poses import between, transform
from ..grid import CHUNK, FRAMES_PER_LATENT, TOKEN_PIXELS, Encoder, frames_of
from ..progress import SILENT, Progress
from ..scene.shot import Shot
from .blocks import NO_LINK, Correspondences, over_clip
from .tracks import Tracker
from .voting import last_seen, link_latent, vote

VISIBILITY_CELL = 8  # pixels; in cells as large as a token, a sloping floor would hide most of itself
FULL_VOTES = 12  # agreeing points, of the 16 that a token holds, for a link of full weight


def _direct(shot: Shot, tracker: Tracker, latent: int, shown: Tensor) -> tuple[Tensor, Tensor]:
    """Links to the source's own latent, from points lifted afresh in each of its frames."""
    frames, camera = list(frames_of(latent)), shot.working
    points = torch.stack([tracker.local(frame) for frame in shown[frames].tolist()])
    source = tracker.camera[shown[frames]]
    usable, move = (~points[..., 2].isnan()).float().mean(1), between(source.c2w, camera.c2w[frames])
    return link_latent(
        points, usable, move, (source.intrinsics, camera.intrinsics[frames]), camera.size, VISIBILITY_CELL
    )


def _across_time(
    shot: Shot, tracker: Tracker, latents: range, shown: Tensor
) -> Iterator[tuple[int, int, Tensor, Tensor]]:
    """(target latent, source latent, links, votes) for surfaces that the source hides now and shows nearby."""
    camera = shot.working
    moments = {
        latent: frames_of(latent)[-1] for latent in range(max(0, latents[0] - 1), min(len(shot.steps), latents[-1] + 2))
    }
    for seed, way in itertools.product(latents, (1, -1)):
        run = [latent for latent in range(seed, seed + way * CHUNK, way) if latent in latents]
        behind = int(shown[moments[seed - way]]) if seed - way in moments else None
        for step, world, confidence in tracker.carry([int(shown[moments[n]]) for n in run], behind) if run[1:] else ():
            moment = moments[run[step]]
            present = transform(tracker.camera.c2w[shown[moment]], tracker.local(int(shown[moment])))
            points = transform(camera.c2w[moment].inverse(), torch.cat((world, present)))
            target = last_seen(points[None], camera.intrinsics[moment, None], camera.size, VISIBILITY_CELL)
            yield run[step], seed, *vote(tracker.uv, target[: len(world)], confidence, camera.size)


def link_shot(shot: Shot, progress: Progress = SILENT) -> tuple[Tensor, Tensor]:
    """Links and their weights for every latent. Each token takes the source latent with the most votes."""
    (width, height), count = shot.working.size, len(shot.steps)
    tracker, shown = Tracker(shot.scene, (width, height)), shot.scene.frames_shown(shot.working)
    links, votes = (torch.stack(parts) for parts in zip(*(_direct(shot, tracker, n, shown) for n in range(count))))
    links = over_clip(links[:, None])[:, 0]
    for start in progress.track(range(0, count, CHUNK)):
        for target, source, found, weight in _across_time(shot, tracker, range(start, start + CHUNK), shown):
            better = (found != NO_LINK) & (weight > votes[target])
            links[target, better], votes[target, better] = found[better] + source * links.shape[1], weight[better]
    regions = (shot.scene.withheld.region(shown[list(frames_of(n))], (width, height), "cpu") for n in range(count))
    withheld_tokens = torch.cat([F.max_pool2d(each.any(0, keepdim=True).float(), TOKEN_PIXELS) for each in regions])
    stale = withheld_tokens.flatten()[links] > 0  # these links point at content that an edit has replaced
    links[stale], votes[stale] = NO_LINK, 0
    unfilmed = shown[::FRAMES_PER_LATENT] >= shot.scene.filmed
    links[unfilmed], votes[unfilmed] = NO_LINK, 0
    shape = (count, height // TOKEN_PIXELS, width // TOKEN_PIXELS)
    return links.view(shape), (votes / FULL_VOTES).clamp(max=1).view(shape)


def find_correspondences(shot: Shot, encode: Encoder, progress: Progress = SILENT) -> Correspondences:
    """The source latents show, frame for frame, the moments that the shot does, however it is retimed."""
    links, weights = link_shot(shot, progress)
    shown = shot.scene.frames_shown(shot.working).split(FRAMES_PER_LATENT)
    latents = encode(shot.scene.colours(frames, shot.working.size) for frames in progress.track(shown))
    return Correspondences(latents, links, weights, shot.fingerprint)
