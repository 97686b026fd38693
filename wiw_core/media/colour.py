"""Between a clip's own colours and the ordinary sRGB that the models and the previews expect.

FFmpeg converts HDR and wide gamuts. Its conversion is sampled once into a table, which is inverted for the way back.
"""

import functools
from typing import NamedTuple

import av
import av.filter
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

# FFmpeg's codes, which are those of ITU-T H.273.
BT709, LINEAR, SRGB, PQ, HLG = 1, 8, 13, 16, 18
WIDE_PRIMARIES = (9, 11, 12)  # BT.2020, DCI-P3 and Display P3
TABLE_SIDE, INVERSE_SIDE = 65, 33
# FFmpeg's colorimetric rendering of HDR clips all that is brighter than paper, and its perceptual one is dull. So the
# first gives way to the second towards white, by up to this fraction and with this power.
HIGHLIGHT_ROOM, HIGHLIGHT_POWER = 0.3, 5
INVERSE_STEPS, INVERSE_DAMPING = 12, 1e-3
SAME_COLOUR = 0.08  # a result that differs from the source by this much gets a third of what sRGB could not hold
WHITE = (0.9, 0.98)  # over this range, a result gets the source's linear values above 1 back


class ColourTags(NamedTuple):
    """FFmpeg's codes. The default is BT.709. They pass from source to output, so that both play alike."""

    matrix: int = BT709
    primaries: int = BT709
    transfer: int = BT709
    deep: bool = False  # more than 8 bits
    mastering: str = ""  # an HDR clip's mastering display and light levels, as options for x264
    chromaticities: tuple[float, ...] | None = None  # an EXR's

    @property
    def is_hdr(self) -> bool:
        return self.transfer in (PQ, HLG)

    @property
    def is_linear(self) -> bool:
        return self.transfer == LINEAR

    @property
    def is_mapped(self) -> bool:
        """Whether it goes to sRGB through a table."""
        return not self.is_linear and (self.is_hdr or self.primaries in WIDE_PRIMARIES)


def srgb_to_linear(values: Tensor) -> Tensor:
    return torch.where(values < 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)


def linear_to_srgb(values: Tensor) -> Tensor:
    return torch.where(values < 0.0031308, values * 12.92, 1.055 * values ** (1 / 2.4) - 0.055)


def _lattice(side: int) -> Tensor:
    """[blue, green, red, 3]: every colour of a table."""
    steps = torch.linspace(0, 1, side)
    return torch.stack(torch.meshgrid(steps, steps, steps, indexing="ij")[::-1], -1)


def _looked_up(table: Tensor, colours: Tensor) -> Tensor:
    planes = table.to(colours.device).permute(3, 0, 1, 2)[None]
    found = F.grid_sample(planes, colours.reshape(1, 1, 1, -1, 3) * 2 - 1, padding_mode="border", align_corners=True)
    return found.view(3, -1).T.reshape(colours.shape)


def _rendered(primaries: int, transfer: int, intent: str) -> Tensor:
    """A table of FFmpeg's conversion to BT.709."""
    levels = (_lattice(TABLE_SIDE).flatten(1, 2) * 65535).round().numpy().astype(np.uint16)
    frame = av.VideoFrame.from_ndarray(levels, "rgb48le")
    shown = BT709 if transfer in (PQ, HLG) else transfer
    options = f"in_primaries={primaries}:in_transfer={transfer}:out_primaries={BT709}:out_transfer={shown}"
    graph = av.filter.Graph()
    graph.link_nodes(
        graph.add("buffer", f"video_size={frame.width}x{frame.height}:pix_fmt=rgb48le:time_base=1/1"),
        graph.add("scale", f"{options}:intent={intent}"),
        graph.add("format", "rgb48le"),
        graph.add("buffersink"),
    ).configure()
    graph.vpush(frame)
    return torch.from_numpy(graph.vpull().to_ndarray() / np.float32(65535)).unflatten(1, (TABLE_SIDE, TABLE_SIDE))


@functools.cache
def _table(primaries: int, transfer: int) -> Tensor:
    if transfer not in (PQ, HLG):
        return _rendered(primaries, SRGB if transfer == SRGB else BT709, "relative_colorimetric")
    primaries = primaries if primaries in (BT709, *WIDE_PRIMARIES) else WIDE_PRIMARIES[0]
    exact, soft = (_rendered(primaries, transfer, intent) for intent in ("relative_colorimetric", "perceptual"))
    return exact.lerp(soft, HIGHLIGHT_ROOM * exact.amax(-1, keepdim=True) ** HIGHLIGHT_POWER)


@functools.cache
def _inverse_table(primaries: int, transfer: int) -> Tensor:
    """Damped Newton steps from the grey of the same brightness. A step is kept only where it helps."""
    table, wanted = _table(primaries, transfer), _lattice(INVERSE_SIDE).view(-1, 3)
    greys = table[(range(TABLE_SIDE),) * 3].mean(1).cummax(0).values
    found = torch.searchsorted(greys, wanted.mean(1, keepdim=True)).clamp(1, TABLE_SIDE - 1).expand(-1, 3) / TABLE_SIDE
    nudges, reach = torch.eye(3) / TABLE_SIDE / 2, torch.ones(len(wanted), 1)
    for _ in range(INVERSE_STEPS):
        miss = wanted - _looked_up(table, found)
        slopes = (_looked_up(table, found[:, None] + nudges) - _looked_up(table, found[:, None] - nudges)) * TABLE_SIDE
        step = torch.linalg.solve(slopes @ slopes.mT + INVERSE_DAMPING * torch.eye(3), slopes @ miss[..., None])
        tried = (found + reach * step[..., 0]).clamp(0, 1)
        helps = (wanted - _looked_up(table, tried)).norm(dim=1, keepdim=True) < miss.norm(dim=1, keepdim=True)
        found, reach = tried.where(helps, found), torch.where(helps, (2 * reach).clamp(max=1), reach / 3)
    return found.view(*(INVERSE_SIDE,) * 3, 3)


def to_srgb(colours: Tensor, tags: ColourTags) -> Tensor:
    """Floats [..., 3] in the clip's own space, as ordinary video in 0..1."""
    if tags.is_linear:
        return linear_to_srgb(colours.nan_to_num(0).clamp(0, 1))
    return _looked_up(_table(tags.primaries, tags.transfer), colours) if tags.is_mapped else colours


def from_srgb(colours: Tensor, tags: ColourTags) -> Tensor:
    if tags.is_linear:
        return srgb_to_linear(colours)
    return _looked_up(_inverse_table(tags.primaries, tags.transfer), colours) if tags.is_mapped else colours


def restored(colours: Tensor, original: Tensor, known: Tensor, tags: ColourTags) -> Tensor:
    """`from_srgb`, with the highlights and saturation that sRGB could not hold.

    They come from the `original` values [H, W, 3], where those are `known` [H, W, 1] and show the same thing.
    """
    if tags.is_linear:
        is_white = ((colours - WHITE[0]) / (WHITE[1] - WHITE[0])).clamp(0, 1)
        return srgb_to_linear(colours) + known * is_white * (original.nan_to_num(0) - 1).clamp(min=0)
    expected = to_srgb(original, tags)
    agrees = ((colours - expected) / SAME_COLOUR).square().mean(-1, keepdim=True).neg().exp()
    return from_srgb(colours, tags) + known * agrees * (original - from_srgb(expected, tags))
