"""Check the kind that depth was read as against the clip, since the wrong kind turns a scene inside out."""

from torch import Tensor

from ..depth.maps import DepthKind, DepthMaps
from ..images import pick
from ..tracking.inversion import CLEAR, right_way_round
from ..tracking.points import Tracked

# The log odds that `auto` needs. Most files hold their usual kind, so a little doubt passes, unless their values are
# unlike that kind.
USUAL_ODDS, UNUSUAL_ODDS = -0.4, 0.75
MIN_NEAREST = 0.06  # of the distance that a quarter of a scene exceeds; the far end of disparity is nearly zero
MAX_NORMALISED = 1.001


def _could_be_disparity(values: Tensor) -> bool:
    """Whether values that are taken as distance reach down to nearly zero, or end at 1."""
    probe = pick(values[:: -(-len(values) // 8)], (64, 64)).float().flatten()
    if not len(probe := probe[probe.isfinite() & (probe > 0)]):
        return False
    return bool(probe.quantile(0.002) < MIN_NEAREST * probe.quantile(0.75) or probe.max() < MAX_NORMALISED)


def check_kind(maps: DepthMaps, kind: DepthKind, depth: Tensor, clip: Tracked) -> tuple[str, ...]:
    """Raise if `auto` may have read `maps` as the wrong kind to give `depth`.

    A named kind always goes through, since it is the artist's answer. If it is clearly wrong, a note says so.
    """
    held, odds = maps.usual_kind if kind == "auto" else kind, right_way_round(depth, clip)
    other = "disparity" if held == "distance" else "distance"
    if kind != "auto":
        return (f"Read as {held}, the depth looks inverted. If the Draft is inside out, try {other}.",) * (
            odds < -CLEAR
        )
    if odds < (UNUSUAL_ODDS if held == "distance" and _could_be_disparity(maps.values) else USUAL_ODDS):
        finding = "looks inverted" if odds < USUAL_ODDS else "may be inverted, and the clip does not show whether it is"
        raise ValueError(
            f"Read as {held}, the depth {finding}. On Scene From Depth or Solve Camera, set depth_kind "
            "(--depth-kind on the command line) to disparity if near things are bright or have high values, "
            "or to distance if far things do."
        )
    return ()
