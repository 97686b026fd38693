"""Is inverted depth caught, and right depth let through? python -m benchmarks.inversion FOOTAGE

Each real network's disparity goes to Scene From Depth's check on `auto` three ways: as it is, with dark for near, and
in floats that are taken for distance.
"""

import argparse
import dataclasses
from pathlib import Path

from wiw_core.depth.files import read_depth
from wiw_core.depth.maps import DepthMaps, to_depth
from wiw_core.media.video_reader import read_video
from wiw_core.scene.depth_kind import check_kind
from wiw_core.tracking.points import Tracked
from wiw_core.tracking.solve import track_clip

from .steadiness import cases

FRAMES = 24


def verdict(maps: DepthMaps, clip: Tracked) -> str:
    try:
        check_kind(maps, "auto", to_depth(maps), clip)
    except ValueError as error:
        return "asks" if "may be" in str(error) else "refused"
    return "passed"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("footage", type=Path)
    print("| Clip | Network | As it is | Dark is near | Taken for distance |")
    for name, network, video, depth in cases(parser.parse_args().footage / "network"):
        maps, footage = read_depth(depth, count=FRAMES), read_video(video, max_frames=FRAMES)
        clip = track_clip((footage.cropped(maps.colour_panel) if maps.colour_panel else footage).frames, None)
        ways = (maps, dataclasses.replace(maps, values=1 - maps.values), DepthMaps(maps.values, True, "distance"))
        print(f"| {name} | {network} | {' | '.join(verdict(each, clip) for each in ways)} |", flush=True)


if __name__ == "__main__":
    main()
