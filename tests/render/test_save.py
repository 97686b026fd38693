"""What a compositor gets, read back with other programs than ours."""

import dataclasses
import functools
from fractions import Fraction

import cv2
import numpy as np
import OpenEXR
import pytest
import torch

from support.media import click_at, encode, ffmpeg, numbered, streams
from support.scenes import court, moved, wall
from wiw_core import load_scene, read_camera, warp
from wiw_core.images import as_bytes, as_float
from wiw_core.media.colour import linear_to_srgb
from wiw_core.media.frame_reader import read_sequence
from wiw_core.media.video_reader import read_video
from wiw_core.render.fill import filled
from wiw_core.render.save import Result, save_result
from wiw_core.scene.shot import set_up_shot


def draft(scene, camera=None):
    shot = set_up_shot(scene, camera or scene.camera)
    view = warp(scene, shot.camera)
    return Result(lambda: map(filled, view.pictures()), len(shot.camera), shot.playback, shot)


def on_a_wall(footage):
    scene = wall(len(footage.frames), footage.size)
    return dataclasses.replace(scene, frames=footage.frames, playback=footage.playback)


def raw(file, pixel_format, size):
    """The file's values [T, H, W, C] in 0..1, as ffmpeg decodes them."""
    flags = ("-sws_flags", "accurate_rnd+full_chroma_int")
    out = ffmpeg("-i", file, *flags, "-pix_fmt", pixel_format, "-f", "rawvideo", file.with_name("out.raw"))
    return torch.from_numpy(np.fromfile(out, "<u2") / 65535).view(-1, *size[::-1], 4 if "a" in pixel_format else 3)


def exr(file):
    with OpenEXR.File(str(file), separate_channels=True) as opened:
        channels = {name: torch.from_numpy(each.pixels.astype(np.float32)) for name, each in opened.channels().items()}
        return channels, dict(opened.header())


@functools.cache
def picture():
    return as_bytes(court((0, 2))[0].frames)


@pytest.mark.parametrize(
    ("kind", "form"),
    [
        ("ProRes", ("prores", "HQ", "yuv422p10le")),
        ("ProRes 4444", ("prores", "4444", "yuv444p12le")),
        ("lossless video", ("ffv1", None, "bgr0")),
    ],
)
def test_a_video_has_its_format_its_exact_size_and_no_h264_in_it(tmp_path, kind, form):
    frames = picture()[:, 60:95, 100:163, 1:2].expand(-1, -1, -1, 3)  # grey, so that 4:2:2 loses nothing
    scene = dataclasses.replace(wall(2, (63, 35)), frames=frames)
    (file,) = save_result(draft(scene), tmp_path / "out", "shot", kind)
    assert tuple(streams(file)[0].get(name) for name in ("codec_name", "profile", "pix_fmt")) == form
    assert (as_float(read_video(file).frames) * 255 - frames).abs().mean() < (1e-3 if "lossless" in kind else 1.5)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif"])
def test_numbered_frames_are_a_clip_and_keep_their_numbers(tmp_path, suffix):
    (folder := tmp_path / "план 100%").mkdir()
    for number, frame in enumerate(numbered(4), start=998):
        cv2.imencode(suffix, frame.numpy())[1].tofile(folder / f"plate.{number}{suffix}")
    scene = on_a_wall(read_video(folder))
    assert (scene.frames.float() - numbered(4)).abs().mean() < (1 if suffix == ".jpg" else 1e-6)
    files = save_result(draft(scene, scene.camera[1:]), tmp_path / "out", "shot", "PNG frames")
    assert [file.name for file in files] == ["shot.0999.png", "shot.1000.png", "shot.1001.png"]
    assert torch.equal(torch.from_numpy(cv2.imread(str(files[0]))).flip(-1), scene.frames[1])


def test_frames_that_do_not_belong_together_are_named(tmp_path):
    for number, size in enumerate((8, 8, 12)):
        cv2.imwrite(str(tmp_path / f"{number}.png"), np.zeros((size, size), np.uint8))
    with pytest.raises(ValueError, match=r"2\.png differs from 0\.png"):
        read_video(tmp_path)


def test_linear_exr_is_srgb_to_the_model_and_comes_back_linear_with_its_highlights_and_header(tmp_path):
    linear = torch.rand(2, 36, 64, 4, generator=torch.Generator().manual_seed(0)).square().half()
    linear[:, 8:16, 8:24, :3], aces = 37.5, (0.713, 0.293, 0.165, 0.83, 0.128, 0.044, 0.32168, 0.33767)
    code = OpenEXR.TimeCode()
    code.hours, code.frame = 10, 3
    for number, frame in enumerate(linear, start=1001):
        header = {"framesPerSecond": Fraction(24000, 1001), "chromaticities": aces, "timeCode": code}
        OpenEXR.File(header, {"RGBA": frame.numpy()}).write(str(tmp_path / f"plate.{number}.exr"))
    footage = read_video(tmp_path / "plate.####.exr")
    assert (footage.frames - linear_to_srgb(linear[..., :3].float().clamp(max=1))).abs().max() < 1e-3
    files = save_result(draft(on_a_wall(footage)), tmp_path / "out", "shot", "EXR frames")
    channels, header = exr(files[1])
    found = torch.stack([channels[name] for name in "RGBA"], -1)
    torch.testing.assert_close(found, linear[1].float(), rtol=4e-3, atol=1e-3)
    assert files[1].name == "shot.1002.exr" and header["framesPerSecond"] == Fraction(24000, 1001)
    assert header["chromaticities"] == pytest.approx(aces) and header["timeCode"].frame == 4
    assert str(read_sequence(tmp_path / "out").playback.timecode) == "10:00:00:03"


def converted(folder, transfer, primaries="bt2020"):
    """The picture in another space, as zimg converts it, with paper white at 203 nits."""
    to = f"zscale=pin=709:tin=709:min=gbr:rin=full:p={primaries}:t={transfer}:m=2020_ncl:r=limited:npl=203"
    tags = ("-color_primaries", primaries, "-color_trc", transfer, "-colorspace", "bt2020nc")
    return encode(folder / "clip.mkv", picture(), "-vf", f"format=gbrp,{to},format=yuv444p10le", *tags, "-c:v", "ffv1")


SPACES = [
    ("arib-std-b67", "bt2020"),
    pytest.param("smpte2084", "bt2020", marks=pytest.mark.slow),
    ("bt709", "smpte432"),
]


@pytest.mark.parametrize(("transfer", "primaries"), SPACES)
def test_hdr_and_wide_gamuts_are_ordinary_to_the_model_and_come_back_in_their_own_space(tmp_path, transfer, primaries):
    footage = read_video(clip := converted(tmp_path, transfer, primaries))
    own = raw(clip, "rgb48le", footage.size)
    error, untreated = ((each - as_float(picture())).abs().mean() for each in (footage.frames, own))
    assert error < min(0.03, untreated / 2)
    (file,) = save_result(draft(on_a_wall(footage)), tmp_path / "out", "shot", "lossless video")
    assert [streams(file)[0][name] for name in ("color_transfer", "color_primaries")] == [transfer, primaries]
    assert (raw(file, "rgb48le", footage.size) - own).abs().mean() < 1.5e-3
    # What the model invents has no original to go by.
    invented = Result(lambda: [footage.frames], 2, dataclasses.replace(footage.playback, original=None))
    (file,) = save_result(invented, tmp_path / "invented", "shot", "lossless video")
    assert (raw(file, "rgb48le", footage.size) - own).abs().mean() < 5e-3


def test_hdr_keeps_its_highlights_ten_bits_and_mastering_data_in_h264(tmp_path):
    ramp = (
        torch.linspace(0, 255, 64).byte()[None, None, :, None]
        * torch.tensor([[1, 1, 1], [1, 0, 0]]).repeat_interleave(16, 0)[:, None]
    )
    mastering = "mastering-display=G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50):cll=1000,400"
    tags = (
        "-color_primaries",
        "bt2020",
        "-color_trc",
        "arib-std-b67",
        "-colorspace",
        "bt2020nc",
        "-x264-params",
        mastering,
    )
    to = ("-vf", "scale=out_color_matrix=bt2020", "-pix_fmt", "yuv420p10le")
    footage = read_video(encode(tmp_path / "clip.mov", ramp.byte(), *to, *tags))
    assert (footage.frames[0, 4, 44:62:3, 1].diff() > 0).all()  # brighter than paper, and still not clipped
    again = read_video(save_result(draft(on_a_wall(footage)), tmp_path / "out", "shot", "H.264")[0])
    assert again.playback.colour == footage.playback.colour and again.playback.colour.mastering == mastering
    assert (again.playback.original[0] - footage.playback.original[0]).abs().mean() < 0.01


@pytest.mark.parametrize("kind", ["ProRes", "lossless video", "PNG frames"])
def test_the_sources_alpha_moves_with_its_picture(tmp_path, kind):
    frame = np.zeros((36, 64, 4), np.uint8)
    frame[10:26, 20:36] = 255
    cv2.imwrite(str(tmp_path / "1.png"), frame)
    scene = on_a_wall(read_video(tmp_path))
    file = save_result(draft(scene, moved(scene, "truck", distance_right=0.2)), tmp_path / "out", "shot", kind)[0]
    found = raw(file, "rgba64le", (64, 36))[0]
    assert (found[..., 3] - found[..., 1]).abs().mean() < 0.01 and found[..., 3].sum() > 200
    assert found[18, 33, 3] < 0.1


def test_frames_come_with_their_sound(tmp_path):
    footage = read_video(encode(tmp_path / "clip.mov", numbered(24), *click_at(0.5), "-c:a", "pcm_s16le"))
    sound = save_result(Result.of_footage(footage), tmp_path / "out", "shot", "PNG frames")[-1]
    assert sound.name == "shot.wav" and streams(sound, "a")[0]["duration_ts"] == 48000


@pytest.mark.parametrize("bars", [False, True])
def test_the_st_map_carries_the_source_to_the_warp(tmp_path, bars):
    truth = court((0, 2))[0]
    whole = torch.nn.functional.pad(picture(), (0, 0, 0, 0, 20 * bars, 20 * bars))
    scene = load_scene(encode(tmp_path / "clip.mkv", whole, "-c:v", "ffv1"))
    scene = dataclasses.replace(scene, depth=truth.depth, camera=truth.camera)
    camera = moved(scene, "orbit", degrees_right=15)
    files = save_result(draft(scene, camera), tmp_path / "out", "shot", "EXR frames", "EXR layers")
    assert [file.name for file in files] == ["shot.0001.exr", "shot.0002.exr", "shot_camera.chan"]
    (channels, header), (height, width) = exr(files[1]), whole.shape[1:3]
    x, y = channels["stmap.R"] * width - 0.5, (1 - channels["stmap.G"]) * height - 0.5
    carried = cv2.remap(
        as_float(whole[header["sourceFrame"] - 1]).numpy(),
        x.numpy(),
        y.numpy(),
        cv2.INTER_LINEAR,
        None,
        cv2.BORDER_REPLICATE,
    )
    shown, known = linear_to_srgb(torch.stack([channels[name] for name in "RGB"], -1)), channels["stmap.A"] > 0
    assert known.float().mean() > 0.5 and (shown - torch.from_numpy(carried))[known].abs().mean() < 1e-3

    seen, inside = warp(scene, camera).picture([1]), slice(20 * bars, height - 20 * bars)
    assert torch.equal(channels["matte.A"][inside] > 0, seen.support[0] == 0) and channels["matte.A"].mean() > 0.02
    assert torch.equal(channels["depth.Z"][inside], seen.depth[0].clamp(max=1e10))
    assert len(read_camera(files[2])) == 2


def test_passes_go_beside_a_video_as_sequences_and_a_failure_leaves_nothing(tmp_path):
    result = draft(wall(2))
    names = [file.name for file in save_result(result, tmp_path / "out", "a", "ProRes", "EXR sequences")]
    assert names == [
        "a.mov",
        "a_camera.chan",
        *(f"a_{p}.000{n}.exr" for p in ("depth", "matte", "stmap") for n in (1, 2)),
    ]

    def failing():
        yield next(iter(result.render()))[:1]
        raise InterruptedError

    with pytest.raises(InterruptedError):
        save_result(dataclasses.replace(result, render=failing), tmp_path / "second", "a", "PNG frames")
    with pytest.raises(ValueError, match="straight from Draft or Finish"):
        save_result(dataclasses.replace(result, shot=None), tmp_path / "third", "a", "ProRes", "EXR layers")
    assert [each.name for each in tmp_path.iterdir()] == ["out"]
