"""Make a result's sRGB frames into what is written: with the source's bars, its own colours and its alpha."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from ..images import as_float, size_of
from .colour import BT709, ColourTags, from_srgb, linear_to_srgb, restored, srgb_to_linear
from .playback import Playback


class Carried(NamedTuple):
    """What one frame of a result takes from the source's file, beyond sRGB."""

    values: Tensor  # [H, W, 3], or 4 with alpha, as in `Playback.original`
    known: Tensor  # [H, W, 1]: 1 where the colours are the source's. The alpha is filled in everywhere


def unmoved(playback: Playback) -> Iterator[Carried] | None:
    """For frames that are the source's own."""
    if (original := playback.original) is None:
        return None
    return (Carried(as_float(original[n]), torch.ones(*original.shape[1:3], 1)) for n in range(len(original)))


def video_tags(tags: ColourTags) -> ColourTags:
    """The colours in which a source with those tags is delivered in any format but EXR."""
    return tags._replace(matrix=BT709, primaries=BT709, transfer=BT709) if tags.is_linear else tags


def with_bars(maps: Tensor, playback: Playback, value: float) -> Tensor:
    """Maps [H, W, C] of the scene's picture, on the whole frame."""
    if not playback.letterbox or size_of(maps[None]) != (box := playback.letterbox.picture).size:
        return maps
    canvas = maps.new_full((*box.whole[::-1], maps.shape[2]), value)
    canvas[box.rows, box.columns] = maps
    return canvas


def delivered(
    batches: Iterable[Tensor],
    playback: Playback,
    tags: ColourTags,
    carried: Iterable[Carried] | None,
    keeps_alpha: bool,
) -> Iterator[Tensor]:
    """Frames [H, W, 3 or 4] on the CPU, in the colours of `tags`. Only linear ones are premultiplied by their alpha.

    Frames that have the size of a picture that was cut out of black bars get those bars back.
    """
    letterbox, source = playback.letterbox, playback.colour
    extras: Iterable[Carried | None] = carried or itertools.repeat(None)
    for number, (image, extra) in enumerate(zip(itertools.chain.from_iterable(batches), extras)):
        if letterbox and size_of(image[None]) == letterbox.picture.size:
            image = letterbox.put_back(image.cpu(), number).to(image.device)
        if extra:
            extra = Carried(
                with_bars(extra.values, playback, 1).to(image.device),
                with_bars(extra.known, playback, 0).to(image.device),
            )
        if tags.is_linear or tags.is_mapped:
            image = as_float(image).clamp(0, 1)
            is_own = extra and tags.transfer == source.transfer
            image = (
                restored(image, extra.values[..., :3], extra.known, tags)
                if extra and is_own
                else from_srgb(image, tags)
            )
        if keeps_alpha and extra and extra.values.shape[2] == 4:
            image, alpha = as_float(image), extra.values[..., 3:].clamp(0, 1)
            if tags.is_linear and not source.is_linear:
                image = image * alpha
            elif source.is_linear and not tags.is_linear:
                image = linear_to_srgb((srgb_to_linear(image) / alpha.where(alpha > 0, 1)).clamp(0, 1))
            image = torch.cat((image, alpha), -1)
        yield image.cpu()
