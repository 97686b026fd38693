import io
from fractions import Fraction

import pytest
import torch

from support.media import click_at, encode, ffmpeg, numbered, numbers, probe, streams
from wiw_core import limits
from wiw_core.images import as_float
from wiw_core.media import video_reader
from wiw_core.media.colour import ColourTags
from wiw_core.media.footage import FileFrames
from wiw_core.media.playback import Playback
from wiw_core.media.video_reader import read_video
from wiw_core.media.video_writer import write_video


def rewritten(footage):
    buffer = io.BytesIO()
    write_video(buffer, [footage.frames[torch.arange(len(footage.frames))]], footage.playback)
    buffer.seek(0)
    return buffer


@pytest.mark.parametrize("rate", ["24000/1001", "25", "60000/1001"])
@pytest.mark.parametrize("name", ["clip.mp4", "клип 1.mkv"])
def test_frames_rate_and_sound_survive(tmp_path, rate, name):
    source = encode(tmp_path / name, numbered(40), *click_at(0.5), "-c:a", "alac", "-pix_fmt", "yuv420p", rate=rate)
    result = probe(rewritten(read_video(source)))
    assert numbers(result.frames) == list(range(40)) and result.rate == Fraction(rate)
    assert result.click == pytest.approx(0.5, abs=0.003)


def test_sound_stays_in_step_after_a_trim(tmp_path):
    source = encode(tmp_path / "clip.mp4", numbered(72), *click_at(1.5))
    result = probe(rewritten(read_video(source, start=0.99, duration=1.0)))
    assert numbers(result.frames) == list(range(24, 48))
    assert result.click == pytest.approx(0.5, abs=0.003)


def test_an_uneven_rate_keeps_each_frames_time(tmp_path):
    uneven = ("-vf", "setpts='if(lt(N,10),N,10+3*(N-10))/24/TB'", "-fps_mode", "passthrough")
    source = encode(tmp_path / "clip.mp4", numbered(20), *uneven)
    assert probe(rewritten(read_video(source))).times == pytest.approx(probe(source).times, abs=1e-3)


def test_a_rotation_tag_and_wide_pixels_give_the_displayed_picture(tmp_path):
    frames = torch.zeros(2, 32, 64, 3, dtype=torch.uint8)
    frames[:, :8, :8] = 255
    plain = encode(tmp_path / "plain.mp4", frames, "-vf", "setsar=2")
    assert read_video(plain).size == (128, 32)
    square = encode(tmp_path / "square.mp4", frames)
    turned = ffmpeg("-i", square, "-c", "copy", "-metadata:s:v", "rotate=90", tmp_path / "turned.mp4")
    upright = probe(ffmpeg("-i", turned, tmp_path / "upright.mp4")).frames
    assert (read_video(turned).frames.float() - upright).abs().mean() < 2


@pytest.mark.parametrize(
    "options",
    [
        ("-pix_fmt", "yuv420p"),
        ("-pix_fmt", "yuvj420p"),
        ("-pix_fmt", "yuv420p10le"),
        ("-vf", "scale=out_color_matrix=bt709", "-colorspace", "bt709", "-pix_fmt", "yuv420p"),
        ("-vf", "scale=out_color_matrix=bt709:out_range=pc", "-colorspace", "bt709", "-pix_fmt", "yuvj420p"),
        ("-c:v", "png", "-pix_fmt", "rgba"),
    ],
)
def test_colours_do_not_shift(tmp_path, options):
    frames = torch.tensor([200, 60, 30], dtype=torch.uint8).expand(2, 32, 48, 3).contiguous()
    footage = read_video(encode(tmp_path / "clip.mov", frames, *options))
    for result in (footage, read_video(rewritten(footage))):
        assert (as_float(result.frames) * 255 - frames).abs().max() <= 3
    assert footage.playback.colour.deep == ("yuv420p10le" in options)


def test_colour_tags_and_text_that_is_not_utf8_survive_reading(tmp_path):
    tags = ("-colorspace", "bt2020nc", "-color_primaries", "bt2020", "-color_trc", "arib-std-b67")
    source = encode(tmp_path / "clip.mkv", numbered(2), *tags, "-metadata", "title=cafe")
    source.write_bytes(source.read_bytes().replace(b"cafe", b"caf\xe9"))
    for footage in (read_video(source), read_video(rewritten(read_video(source)))):
        assert footage.playback.colour[:3] == (9, 9, 18)


def test_h264_is_what_every_player_takes_at_odd_sizes_and_from_deep_footage(tmp_path):
    write_video(file := tmp_path / "odd.mp4", [numbered(3, (85, 49))], Playback(colour=ColourTags(deep=True)))
    assert [streams(file)[0][name] for name in ("pix_fmt", "profile", "width", "height")] == ["yuv420p", "High", 86, 50]
    assert numbers(read_video(file).frames) == [0, 1, 2]


@pytest.mark.parametrize("name", ["clip.mp4", "clip.ts"])
def test_a_large_clip_stays_in_its_file_and_reads_in_any_order(tmp_path, monkeypatch, name):
    monkeypatch.setattr(video_reader, "HELD_BYTES", 50_000)
    frames = read_video(encode(tmp_path / name, numbered(120), "-c:v", "libx264", "-g", "25")).frames
    assert isinstance(frames, FileFrames) and frames.shape == (120, 64, 96, 3)
    for wanted in ([0, 1, 2], [3, 3, 4], [119, 60], [24, 25, 26], [0], [77]):
        assert numbers(frames[torch.tensor(wanted)]) == wanted


def test_what_is_no_usable_video_is_named(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match=r"sound\.wav has no picture"):
        read_video(ffmpeg(*click_at(0), tmp_path / "sound.wav"))
    monkeypatch.setattr(limits, "MAX_FRAMES", 10)
    with pytest.raises(ValueError, match=r"long\.mp4 has more than 10 frames"):
        read_video(encode(tmp_path / "long.mp4", numbered(11)))
