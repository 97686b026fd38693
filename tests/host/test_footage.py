"""Awkward clips, depth and cameras through the real server: the right picture, or a message that names the cause."""

import itertools
from fractions import Fraction

import cv2
import numpy as np
import pytest
import torch

from support import graphs
from support.media import click_at, encode, ffmpeg, numbered, numbers
from support.needs import slow
from support.scenes import court
from tools.headless.server import RunError
from wiw_core.images import as_bytes, resize

NAMES = (f"клип {number} (最终) & co" for number in itertools.count())
RED, GREEN, BLUE, YELLOW = (230, 30, 30), (30, 230, 30), (30, 30, 230), (230, 230, 30)


@pytest.fixture
def new(server):
    return lambda suffix="": server.base / "input" / (next(NAMES) + suffix)


@pytest.fixture
def shoot(server, schemas, new):
    """A rerender graph for a clip and its depth: an array of distances, a file, or by default a flat wall."""

    def build(clip, frames, depth=None, kind="distance", **move):
        if depth is None or isinstance(depth, np.ndarray):
            np.save(file := new(".npy"), np.full((frames, 8, 8), 4.0) if depth is None else depth)
            depth = file
        graph = graphs.shipped("rerender", schemas, clip.name)
        loaded = graphs.add(graph, schemas, "WiWLoadDepth", name=depth.name)
        video = [graphs.key(graph, "LoadVideo"), 0]
        graphs.replace_scene(
            graph, graphs.add(graph, schemas, "WiWSceneFromDepth", video=video, depth=loaded, depth_kind=kind)
        )
        mover = graphs.inputs(graph, "WiWCameraMove")
        mover["move.degrees_right"] = 0
        mover |= {name if name in mover else f"move.{name}": value for name, value in move.items()}
        graphs.inputs(graph, "WiWSetUpShot")["megapixels"] = 0.005
        return graph

    return build


@pytest.mark.parametrize("frames", [1, 2, 5, 16, 17, slow(77), slow(165), slow(1000)])
def test_numbered_frames_come_back_complete_and_in_step(server, shoot, new, frames):
    graph = shoot(encode(new(".mp4"), numbered(frames), rate="24000/1001"), frames)
    draft, take = (graphs.render(server, graph, draft) for draft in (True, False))
    assert numbers(draft.frames) == list(range(frames)) and len(take.frames) == frames
    for result in (draft, take):
        assert result.times == pytest.approx([n * 1001 / 24000 for n in range(frames)], abs=1e-4)


def chart(size):
    """A mark in each corner, and a white disc."""
    (width, height), picture = size, np.full((*size[::-1], 3), 90, np.uint8)
    side = min(size) // 12
    picture[:side, :side], picture[:side, -side:], picture[-side:, :side], picture[-side:, -side:] = (
        RED,
        GREEN,
        BLUE,
        YELLOW,
    )
    return torch.from_numpy(cv2.circle(picture, (width // 2, height // 2), min(size) // 4, (255, 255, 255), -1))


@pytest.mark.parametrize("size", [(960, 540), (853, 481), (600, 600), (540, 960), slow((3840, 2160)), "rotated"])
def test_corners_stay_in_the_corners_and_a_circle_stays_round(server, shoot, new, size):
    if size == "rotated":
        stored = encode(new(".mp4"), chart(size := (360, 640)).rot90(-1)[None].repeat(2, 1, 1, 1))
        clip = ffmpeg("-i", stored, "-c", "copy", "-metadata:s:v", "rotate=90", new(".mov"))
    else:
        clip = encode(new(".mkv"), chart(size)[None].repeat(2, 1, 1, 1), "-c:v", "ffv1", "-pix_fmt", "yuv444p")
    graph = shoot(clip, 2, move="roll", degrees_clockwise=90)
    first, rolled = graphs.render(server, graph, draft=True).frames
    even = (side + side % 2 for side in size[::-1])  # H.264 that plays everywhere has no odd sizes
    assert first.shape == (*even, 3) and graphs.render(server, graph).frames.shape == (2, *first.shape)
    corners = first[[0, 0, -1, -1], [0, -1, 0, -1]].int()
    assert (corners - torch.tensor([RED, GREEN, BLUE, YELLOW])).abs().max() < 12
    for frame in (first, rolled):
        disc = frame.amin(-1) > 180
        assert [int(disc.any(axis).sum()) for axis in (0, 1)] == pytest.approx([min(size) / 2] * 2, abs=3)


@pytest.mark.parametrize(
    ("suffix", "options"),
    [
        (".mp4", ["-pix_fmt", "yuv420p10le"]),
        (".mp4", ["-pix_fmt", "yuvj420p"]),
        (".mkv", ["-c:v", "ffv1", "-pix_fmt", "gray"]),
        (".mkv", ["-c:v", "ffv1", "-pix_fmt", "gray16le"]),
        (".mov", ["-c:v", "png", "-pix_fmt", "rgba"]),
        (".mov", ["-c:v", "prores_ks", "-pix_fmt", "yuva444p10le"]),
        (".webm", ["-pix_fmt", "yuva420p"]),
        (".avi", ["-c:v", "mjpeg", "-q:v", "2"]),
        (".gif", ["-pix_fmt", "gray"]),
        (".ts", []),
    ],
)
def test_any_pixel_format_serves_as_the_source(server, shoot, new, suffix, options):
    frames = graphs.render(server, shoot(encode(new(suffix), numbered(5), *options, rate="25"), 5), draft=True).frames
    assert numbers(frames) == list(range(5)) and (frames.float() - numbered(5)).abs().median() <= 3


def test_an_uneven_rate_keeps_its_times_through_save_video(server, shoot, new):
    clip = encode(
        new(".mp4"), numbered(8), "-vf", "setpts=N*N/50/TB+N/25/TB", "-vsync", "passthrough", "-enc_time_base", "1/1000"
    )
    result = graphs.render(server, shoot(clip, 8), draft=True)
    assert numbers(result.frames) == list(range(8)) and result.click is None
    assert result.times == pytest.approx([n * n / 50 + n / 25 for n in range(8)], abs=0.041)


@pytest.mark.parametrize("draft", [True, False])
def test_sound_stays_in_sync_after_a_trim_and_a_freeze(server, schemas, shoot, new, draft):
    graph = shoot(encode(new(".mp4"), numbered(48), *click_at(1.25)), 24)
    scene = graphs.inputs(graph, "WiWSceneFromDepth")
    scene["video"] = graphs.add(graph, schemas, "Video Slice", video=scene["video"], start_time=0.5, duration=1.0)
    mover, freeze = graphs.inputs(graph, "WiWCameraMove"), {"effect.at_frame": 6, "effect.extra_frames": 12}
    mover["camera"] = graphs.add(graph, schemas, "WiWRetime", scene=mover["scene"], **freeze)
    result = graphs.render(server, graph, draft)
    assert len(result.frames) == 36 and result.rate == Fraction(24) and result.click == pytest.approx(1.25, abs=0.004)
    assert not draft or numbers(result.frames) == [*range(12, 18), *[18] * 12, *range(18, 36)]


def disparity_of(depth):
    inverse_depth = 1 / depth
    return (inverse_depth - inverse_depth.min()) / (inverse_depth.max() - inverse_depth.min())


@pytest.mark.parametrize("form", ["smaller", "larger", "8-bit", "rgba", "nan and zeros", "inverted, and said so"])
def test_flawed_depth_gives_nearly_the_picture_of_clean_depth(server, shoot, new, form):
    scene = court()[0]
    clip, depth = encode(new(".mkv"), as_bytes(scene.frames[:1]), "-c:v", "ffv1"), scene.depth[:1].clamp(max=25)
    kind, given = "distance", scene.depth[:1].numpy().copy()
    if form in ("smaller", "larger"):
        given = cv2.resize(
            given[0], (150, 90) if form == "smaller" else (700, 390), interpolation=cv2.INTER_NEAREST_EXACT
        )[None]
    elif form == "nan and zeros":
        given[0, ::7, ::5], given[0, 100:104, 30:40], given[0, 3::9, ::3] = np.nan, 0, -1
    else:
        inverted = "inverted" in form
        kind, levels = (
            ("distance", (depth - depth.min()) / (25 - depth.min())) if inverted else ("auto", disparity_of(depth))
        )
        pixels = as_bytes(levels[0, ..., None].repeat(1, 1, 4 if form == "rgba" else 1)).numpy()
        pixels[..., 3:] = 255
        cv2.imencode(".png", pixels)[1].tofile(given := new(".png"))
    pair = [
        shoot(clip, 1, each, its, degrees_right=8)
        for each, its in ((scene.depth[:1].numpy(), "distance"), (given, kind))
    ]
    if not isinstance(given, np.ndarray):
        graphs.inputs(pair[1], "WiWSceneFromDepth")["depth_ratio"] = float(25 / depth.min())
    clean, flawed = (graphs.render(server, graph, draft=True).frames.float() for graph in pair)
    assert (flawed - clean).abs().mean() < 0.4 * (as_bytes(scene.frames[:1]) - clean).abs().mean()


def test_depth_that_cannot_be_meant_is_named(server, shoot, new):
    scene = court()[0]
    clip, grey = encode(new(".mp4"), as_bytes(scene.frames)), as_bytes(disparity_of(scene.depth))
    for depth, kind, message in (
        (np.ones((3, 9, 16)), "distance", "3 frames and the video has 2"),
        (np.ones((2, 16, 9)), "distance", "rotated, cropped or from another clip"),
        (np.full((2, 9, 16), np.nan), "distance", "no usable value"),
        (clip, "auto", "colour map"),
        (encode(new(".mp4"), 255 - grey[..., None].repeat(1, 1, 1, 3)), "auto", "looks inverted"),
    ):
        with pytest.raises(RunError, match=message):
            graphs.render(server, shoot(clip, 2, depth, kind), draft=True)


def with_a_cut(black=0):
    first = as_bytes(court()[0].frames[:1])
    second = resize(first[:, 20:90, 10:130].flip(1), (256, 144))
    return torch.cat(
        (first.repeat(4, 1, 1, 1), torch.zeros_like(first).repeat(black, 1, 1, 1), second.repeat(4, 1, 1, 1))
    )


@pytest.mark.parametrize("black", [0, 3])
@pytest.mark.parametrize("source", ["given depth", "estimated depth"])
def test_a_cut_lends_nothing_across_and_cannot_be_stabilised(server, schemas, shoot, new, source, black):
    frames = with_a_cut(black)
    clip = encode(new(".mkv"), frames, "-c:v", "ffv1")
    graph = shoot(clip, len(frames)) if source == "given depth" else graphs.shipped("rerender", schemas, clip.name)
    mover = graphs.inputs(graph, "WiWCameraMove")
    mover["move.degrees_right"] = 0
    assert (graphs.render(server, graph, draft=True).frames.float() - frames).abs().mean((1, 2, 3)).max() < 5
    mover["camera"] = graphs.add(graph, schemas, "WiWStabilizeCamera", scene=mover["scene"])
    with pytest.raises(RunError, match=r"lost at frame 4.*a cut"):
        graphs.render(server, graph, draft=True)


@pytest.mark.parametrize(
    "move",
    [
        {"move": "dolly", "distance_in": 1.05},
        {"move": "dolly", "distance_in": 5},
        {"move": "pan", "degrees_right": 180},
    ],
)
def test_a_camera_inside_an_object_or_facing_nothing_still_gives_every_frame(server, schemas, shoot, new, move):
    scene = court()[0]
    clip = encode(new(".mkv"), as_bytes(scene.frames[:1]).repeat(20, 1, 1, 1), "-c:v", "ffv1")
    graph = shoot(clip, 20, scene.depth[[0] * 20].numpy(), last_frame=8, **move)
    sampler = graphs.inputs(graph, "WiWSampler")
    links = graphs.add(graph, schemas, "WiWCorrespondences", shot=sampler["shot"], vae=sampler["vae"])
    graphs.inputs(graph, "WiWAttentionPatcher")["correspondences"] = links
    sampler["history"] = graphs.add(graph, schemas, "WiWHistoryBank", shot=sampler["shot"])
    draft, take = (graphs.render(server, graph, draft).frames.float() for draft in (True, False))
    assert len(draft) == len(take) == 20 and (draft[0] - 255 * scene.frames[0]).abs().mean() < 6 and take[-1].std() > 5


def test_an_empty_mask_is_no_mask_and_a_transparent_edit_is_a_layer(server, schemas, shoot, new):
    source = as_bytes(court()[0].frames[:1])
    graph = shoot(encode(new(".mkv"), source.repeat(2, 1, 1, 1), "-c:v", "ffv1"), 2, degrees_right=5)
    plain, mover = graphs.render(server, graph, draft=True).frames, graphs.inputs(graph, "WiWCameraMove")
    picture = np.dstack((source[0].numpy()[..., ::-1], np.full(source.shape[1:3], 255, np.uint8)))
    picture[40:80, 100:140, :3] = (255, 0, 255)
    cv2.imencode(".png", picture)[1].tofile(file := new(".png"))
    loaded = graphs.add(graph, schemas, "LoadImage", image=file.name)
    graphs.inputs(graph, "WiWSceneFromDepth")["subject_mask"] = mover["pivot_mask"] = [loaded[0], 1]
    assert torch.equal(graphs.render(server, graph, draft=True).frames, plain)

    picture[:30], picture[90:] = 0, 0
    cv2.imencode(".png", picture)[1].tofile(file)
    rgba = graphs.add(graph, schemas, "JoinImageWithAlpha", image=loaded, alpha=[loaded[0], 1])
    shot = graphs.inputs(graph, "WiWSetUpShot")
    shot["scene"] = graphs.add(graph, schemas, "WiWEdit", scene=shot["scene"], edited_frame=rgba, carry=1)
    edited = graphs.render(server, graph, draft=True).frames[0].float()
    assert edited[50:70, 110:130].mean((0, 1)).tolist() == pytest.approx([255, 0, 255], abs=8)
    assert (edited - plain[0])[100:].abs().mean() < 3
