"""Clips as cameras and other programs write them."""

import struct
import subprocess
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from support.media import click_at, encode, ffmpeg, numbered, numbers, probe, streams
from wiw_core.media import video_reader
from wiw_core.media.timecode import Timecode
from wiw_core.media.video_reader import read_video
from wiw_core.render.save import Result, save_result

CASES = Path(__file__).parents[1] / "cases" / "video"
ONE = 1 << 16


def saved(footage, folder, kind="H.264"):
    return save_result(Result.of_footage(footage), folder / "saved", "shot", kind)[0]


def test_a_mirrored_clip_is_the_plain_one_mirrored():
    assert torch.equal(read_video(CASES / "mirrored.mp4").frames, read_video(CASES / "plain.mp4").frames.flip(2))


@pytest.mark.parametrize("x", [1, -1])
@pytest.mark.parametrize("y", [1, -1])
@pytest.mark.parametrize("turned", [False, True])
def test_every_display_matrix_gives_what_it_defines(tmp_path, x, y, turned):
    frames = torch.randint(255, (1, 16, 32, 3), dtype=torch.uint8)
    content = bytearray(encode(clip := tmp_path / "clip.mov", frames, "-c:v", "png").read_bytes())
    a, b, c, d = (0, y, x, 0) if turned else (x, 0, 0, y)
    struct.pack_into(">5i", content, content.index(b"tkhd") + 44, a * ONE, b * ONE, 0, c * ONE, d * ONE)
    clip.write_bytes(content)
    shown = read_video(clip).frames[0]
    for column, row in ((0, 0), (31, 0), (5, 9)):
        across, down = a * (column + 0.5) + c * (row + 0.5), b * (column + 0.5) + d * (row + 0.5)
        assert torch.equal(shown[int(down // 1), int(across // 1)], frames[0, row, column])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_is_turned_as_its_exif_says(tmp_path, orientation):
    (exif := Image.Exif())[0x0112], pixels = orientation, torch.zeros(32, 48, 3, dtype=torch.uint8)
    pixels[:16, :16] = 255
    Image.fromarray(pixels.numpy()).save(file := tmp_path / "1.jpg", exif=exif)
    shown = np.array(ImageOps.exif_transpose(Image.open(file)), float)
    assert np.abs(read_video(tmp_path).frames[0].numpy() - shown).mean() < 2


def combing(frames):
    frames = frames.float()
    return float((frames[:, 2:] + frames[:, :-2] - 2 * frames[:, 1:-1]).abs().mean())


@pytest.mark.parametrize(("name", "codec"), [("clip.mp4", "libx264"), ("clip.ts", "mpeg2video")])
@pytest.mark.parametrize("order", ["top", "bottom"])
def test_interlaced_frames_become_their_first_field_in_any_order_of_reading(tmp_path, monkeypatch, name, codec, order):
    moments = torch.full((60, 64, 128, 3), 30, dtype=torch.uint8)
    for number, frame in enumerate(moments):
        frame[:, 2 * number % 100 :][:, :16] = 220
    weave = ("-vf", f"tinterlace=interleave_{order}", "-flags", "+ilme+ildct", "-top", int(order == "top"))
    clip = encode(
        tmp_path / name, moments, *weave, "-c:v", codec, "-g", "8", "-q:v", "1", "-pix_fmt", "yuv420p", rate="50"
    )
    footage = read_video(clip)
    assert footage.playback.frame_rate == 25 and combing(footage.frames) < combing(probe(clip).frames) / 3
    first, second = ((footage.frames.float() - moments[field::2]).abs().mean() for field in (0, 1))
    assert first < second / 2
    monkeypatch.setattr(video_reader, "HELD_BYTES", 0)
    in_file = read_video(clip).frames
    assert all(torch.equal(in_file[n], footage.frames[n]) for n in (24, 16, 8, 29, 3, 0))


def test_the_interlaced_case_loses_its_combs():
    assert combing(read_video(CASES / "interlaced.mp4").frames) < combing(probe(CASES / "interlaced.mp4").frames) / 2


def test_a_trim_counts_from_the_clips_own_start():
    whole, trimmed = (read_video(CASES / "starts_late.mts", *trim) for trim in ((), (2, 1)))
    assert len(whole.frames) == 96 and torch.equal(trimmed.frames, whole.frames[48:72])
    assert trimmed.playback.first_number == 49


@pytest.mark.parametrize("name", ["clip.avi", "clip.mts", "clip.mkv", "clip.h264", "clip.mp4"])
def test_a_long_clip_with_b_frames_reads_backwards_and_trimmed(tmp_path, monkeypatch, name):
    monkeypatch.setattr(video_reader, "HELD_BYTES", 0)
    monkeypatch.setattr(video_reader, "RECENT_BYTES", 96 * 64 * 4 * 7)
    late = ("-output_ts_offset", "7") * name.endswith(("mts", "mkv"))
    clip = encode(tmp_path / name, numbered(100), "-c:v", "libx264", "-bf", "3", "-g", "30", *late, rate="25")
    footage = read_video(clip)
    assert footage.playback.starts is None and footage.playback.frame_rate == 25
    assert [numbers(footage.frames[[n]])[0] for n in reversed(range(100))] == list(range(99, -1, -1))
    trimmed = read_video(clip, 2, 1).frames
    assert [numbers(trimmed[[n]])[0] for n in reversed(range(len(trimmed)))] == list(range(74, 49, -1))


def test_a_file_that_is_cut_short_says_so_and_its_good_part_can_be_trimmed():
    """31 frames can be decoded. PyAV 16 loses the last of them to the error that follows."""
    with pytest.raises(ValueError, match=r"cut_short\.mp4 is cut short: it ends after 3[01] of its 73 frames"):
        read_video(CASES / "cut_short.mp4")
    assert len(read_video(CASES / "cut_short.mp4", 0, 1).frames) == 24


@pytest.mark.parametrize("name", ["clip.mkv", "clip.avi", "clip.mov"])
def test_other_containers_say_so_too_but_not_of_a_whole_file_with_longer_sound(tmp_path, name):
    frames = torch.randint(255, (48, 32, 32, 3), dtype=torch.uint8)
    clip = encode(tmp_path / name, frames, *click_at(0), "-c:v", "mjpeg", "-c:a", "aac", "-movflags", "faststart")
    assert len(read_video(clip).frames) == 48
    clip.write_bytes(clip.read_bytes()[: clip.stat().st_size // 2])
    with pytest.raises(ValueError, match="is cut short: it ends after"):
        read_video(clip)


def test_a_clip_that_was_trimmed_without_encoding_is_whole(tmp_path):
    clip = encode(tmp_path / "clip.mp4", numbered(96), "-g", "24")
    assert numbers(read_video(ffmpeg("-ss", 1.5, "-i", clip, "-c", "copy", tmp_path / "cut.mp4")).frames)[0] == 36


def test_a_colour_space_that_cannot_be_converted_is_named():
    with pytest.raises(ValueError, match=r"ycgco\.mp4 is in the colour space YCgCo"):
        read_video(CASES / "ycgco.mp4")


def loudness(playback):
    return [[round(float(each.square().mean().sqrt()), 3) for each in track.waveform] for track in playback.tracks]


@pytest.mark.parametrize("kind", ["H.264", "ProRes", "lossless video"])
@pytest.mark.parametrize("name", ["second_track_is_default.mkv", "centre_of_6.1.mkv", "two_tracks.mov"])
def test_every_track_and_channel_survives(tmp_path, name, kind):
    footage = read_video(CASES / name)
    before, after = loudness(footage.playback), loudness(read_video(saved(footage, tmp_path, kind)).playback)
    assert len(before) == len(after) == len(streams(CASES / name, "a")) and max(after[0]) > 0.05
    assert all(second == pytest.approx(first, abs=0.01) for first, second in zip(before, after))


@pytest.mark.parametrize("kind", ["H.264", "ProRes"])
@pytest.mark.parametrize("channels", [6, 8, 10])
def test_many_channels_keep_their_order_through_a_retime(tmp_path, channels, kind):
    tones = "|".join(f"{(n + 1) / 20}*sin(400*t)" for n in range(channels))
    clip = encode(
        tmp_path / "clip.mkv", numbered(24), "-f", "lavfi", "-i", f"aevalsrc={tones}:d=1", "-c:a", "pcm_s16le"
    )
    footage = read_video(clip)
    backwards = type(footage)(footage.frames, footage.playback.retimed(torch.arange(24.0).flip(0), 24))
    after = [each for track in loudness(read_video(saved(backwards, tmp_path, kind)).playback) for each in track]
    assert after == pytest.approx([(n + 1) / 20 / 2**0.5 for n in range(channels)], abs=0.012)


@pytest.mark.parametrize("kind", ["H.264", "ProRes", "lossless video"])
def test_timecode_survives_and_follows_a_trim(tmp_path, kind):
    assert str(read_video(CASES / "timecode.mov").playback.timecode) == "01:00:00:00"
    file = saved(read_video(CASES / "timecode.mov", 0.25), tmp_path, kind)
    said = subprocess.check_output(["ffprobe", "-v", "error", "-show_format", "-show_streams", file], text=True)
    assert "timecode=01:00:00:06" in said.lower()


def test_drop_frame_timecode_skips_the_labels_that_it_should():
    code = Timecode.parse("00:00:59;29", Fraction(30000, 1001))
    assert [str(code.later(n)) for n in (1, 17982 - 1799)] == ["00:01:00;02", "00:10:00;00"]


@given(st.integers(0, 2_000_000), st.sampled_from([(24, False), (25, False), (30, True), (60, True)]))
def test_a_timecodes_label_gives_it_back(frame, form):
    code = Timecode(frame, *form)
    assert Timecode.parse(str(code), Fraction(form[0])) == code
