"""Check the kind that depth was read as against the clip, since the wrong kind turns a scene inside out."""

from torch import Tensor

from ..depth.figure_ground import BARE_SLOPE
from ..depth.maps import DepthKind, DepthMaps
from ..images import pick
from ..tracking.inversion import CLEAR, right_way_round
from ..tracking.points import Tracked

# The log odds that `auto` needs. Most files hold their usual kind, so a little doubt passes, unless their values are
# unlike that kind.
USUAL_ODDS, UNUSUAL_ODDS = -0.4, 0.75
NORMALISED_ODDS = BARE_SLOPE + 0.25  # distance is seldom within 0..1, so a bare slope is not enough to pass it
MIN_NEAREST = 0.06  # of the distance that a quarter of a scene exceeds; the far end of disparity is nearly zero
MAX_NORMALISED = 1.001


def _odds_needed(values: Tensor) -> float:
    """For values that are taken as distance. Disparity reaches down to nearly zero, or ends at 1."""
    probe = pick(values[:: -(-len(values) // 8)], (64, 64)).float().flatten()
    if not len(probe := probe[probe.isfinite() & (probe > 0)]):
        return USUAL_ODDS
    if probe.max() < MAX_NORMALISED:
        return NORMALISED_ODDS if probe.min() < probe.max() else UNUSUAL_ODDS
    return UNUSUAL_ODDS if probe.quantile(0.002) < MIN_NEAREST * probe.quantile(0.75) else USUAL_ODDS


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
    if odds < (_odds_needed(maps.values) if held == "distance" else USUAL_ODDS):
        finding = "looks inverted" if odds < USUAL_ODDS else "may be inverted, and the clip does not show whether it is"
        raise ValueError(
            f"Read as {held}, the depth {finding}. On Scene From Depth or Solve Camera, set depth_kind "
            "(--depth-kind on the command line) to disparity if near things are bright or have high values, "
            "or to distance if far things do."
        )
    return ()
