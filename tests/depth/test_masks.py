"""A mask gives the same subject however it was saved."""

import tracemalloc
import zipfile

import cv2
import numpy as np
import OpenEXR
import pytest
import torch
from PIL import Image, ImageOps

from support.media import ffmpeg
from wiw_core.depth.mask_files import open_masks, read_mask

# A box that moves, and is gone in the last frame. Its left and right halves are labels 1 and 2.
LABELS = np.zeros((3, 48, 64), np.uint8)
for step in range(2):
    LABELS[step, 12:32, 10 + 6 * step : 34 + 6 * step] = np.repeat([1, 2], 12)
TRUE = LABELS > 0
PHOTO = cv2.resize(np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8), (64, 48))


def painted(*colours, dtype=np.uint8):
    """Frames in which the background and the two labels have these values."""
    return np.array([*colours, colours[-1], colours[-1]][:3], dtype)[LABELS]


def with_alpha(colour, alpha):
    return np.concatenate((np.broadcast_to(colour, (*TRUE.shape, 3)).astype(alpha.dtype), alpha[..., None]), axis=-1)


def saved(folder, frames, suffix=".png"):
    for number, frame in enumerate(frames):
        bgr = frame if frame.ndim == 2 else frame[..., [2, 1, 0, 3][: frame.shape[-1]]]
        cv2.imencode(suffix, bgr)[1].tofile(folder / f"{number}{suffix}")
    return folder


def soft(path, **options):
    with open_masks(path, **options) as masks:
        frames = torch.cat(list(masks.frames))
    assert frames.shape == masks.shape and frames.dtype == torch.float32
    return frames.numpy()


SPECKS = np.random.default_rng(0).integers(0, 4, TRUE.shape, np.uint8)
KINDS = {
    "white": painted(0, 255),
    "ones": painted(0, 1),
    "labels": LABELS,
    "labels and white": painted(0, 1, 255),
    "class numbers": painted(0, 3, 62),
    "greys": painted(0, 85, 170),
    "video levels": painted(16, 235),
    "lifted black": painted(38, 235),
    "cut from a video": np.where(TRUE, 255 - SPECKS, SPECKS),
    "dark red": painted((0, 0, 0), (128, 0, 0)),
    "colours": painted((0, 0, 0), (0, 0, 64), (0, 255, 0)),
    "viridis": painted((68, 1, 84), (253, 231, 36)),
    "16 bits": painted(1300, 65535, dtype=np.uint16),
    "16-bit labels": painted(0, 1, 300, dtype=np.uint16),
    "bytes in 16 bits": painted(0, 255, dtype=np.uint16),
    "white with alpha": with_alpha(255, painted(0, 255)),
    "black with alpha": with_alpha(0, painted(0, 255)),
    "half-transparent overlay": with_alpha((255, 0, 0), painted(0, 100)),
    "cut-out": with_alpha(PHOTO, painted(0, 255)),
    "16-bit alpha": with_alpha(65535, painted(0, 65535, dtype=np.uint16)),
    "opaque alpha": with_alpha(painted(0, 255)[..., None], painted(255)),
    "unset alpha": with_alpha(painted(0, 255)[..., None], painted(0)),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_png(tmp_path, kind):
    assert np.array_equal(read_mask(saved(tmp_path, KINDS[kind])), TRUE)


@pytest.mark.parametrize(
    ("kind", "suffix"), [("labels", ".bmp"), ("16 bits", ".tif"), ("white with alpha", ".tiff"), ("white", ".webp")]
)
def test_other_image_formats(tmp_path, kind, suffix):
    assert np.array_equal(read_mask(saved(tmp_path, KINDS[kind], suffix)), TRUE)


@pytest.mark.parametrize(
    ("indices", "palette", "options"),
    [
        (LABELS, [0, 0, 0, 128, 0, 0, 0, 128, 0], {}),
        (painted(1, 0), [255, 255, 255, 0, 0, 0], {}),
        (LABELS, [0] * 9, {}),
        (LABELS, [255, 255, 255, 9, 9, 9, 0, 0, 200], {"transparency": 0}),
    ],
)
def test_palettes(tmp_path, indices, palette, options):
    for number, frame in enumerate(indices):
        image = Image.fromarray(frame)
        image.putpalette(palette)
        image.save(tmp_path / f"{number}.png", **options)
    assert np.array_equal(read_mask(tmp_path), TRUE)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_one_bit_and_grey_with_alpha(tmp_path, suffix):
    for image in (Image.fromarray(TRUE[0]), Image.fromarray(KINDS["white with alpha"][0]).convert("LA")):
        image.save(path := tmp_path / f"m{suffix}")
        assert np.array_equal(read_mask(path), TRUE[:1])


@pytest.mark.parametrize("kind", ["white", "dark red", "greys", "viridis", "lifted black"])
def test_jpeg_noise_is_not_subject(tmp_path, kind):
    for number, frame in enumerate(KINDS[kind]):
        Image.fromarray(frame).save(tmp_path / f"{number}.jpg", quality=60)
    assert (read_mask(tmp_path).numpy() != TRUE).mean() < 0.01


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_is_turned_upright(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(KINDS["white"][0]).save(path := tmp_path / "m.jpg", exif=exif, quality=95)
    with Image.open(path) as image:
        assert np.array_equal(read_mask(path)[0], np.array(ImageOps.exif_transpose(image)) > 127)


@pytest.mark.parametrize(
    ("kind", "name", "options", "error"),
    [
        ("white", "m.mp4", "-crf 32 -pix_fmt yuv420p", 0.002),
        ("dark red", "m.mp4", "-crf 28 -pix_fmt yuv420p", 0.01),
        ("greys", "m.mp4", "-crf 23 -pix_fmt yuv420p10le", 0.005),
        ("labels", "m.mkv", "-c:v ffv1", 0),
        ("labels and white", "m.mkv", "-c:v ffv1", 0),
        ("16-bit labels", "m.mkv", "-c:v ffv1", 0),
        ("cut-out", "m.mov", "-c:v prores_ks -pix_fmt yuva444p10le", 0),
        ("opaque alpha", "m.mov", "-c:v prores_ks -pix_fmt yuva444p10le", 0),
        ("white with alpha", "m.mov", "-c:v qtrle", 0),
        ("white with alpha", "m.webm", "-c:v libvpx-vp9 -pix_fmt yuva420p", 0.002),
        ("cut-out", "m.webm", "-c:v libvpx -pix_fmt yuva420p -auto-alt-ref 0", 0.002),
        ("white", "m.gif", "", 0),
    ],
)
def test_videos(tmp_path, kind, name, options, error):
    video = ffmpeg("-i", saved(tmp_path, KINDS[kind]) / "%d.png", *options.split(), tmp_path / name)
    assert (read_mask(video).numpy() != TRUE).mean() <= error
    assert (read_mask(video, first=1, count=1).numpy() != TRUE[1]).mean() <= 2 * error


def test_labels_that_compression_has_blurred_are_refused(tmp_path):
    with pytest.raises(ValueError, match="nearly black"):
        read_mask(ffmpeg("-i", saved(tmp_path, LABELS) / "%d.png", "-pix_fmt", "yuv420p", tmp_path / "m.mp4"))


MATTE, BEAUTY = TRUE[0].astype(np.float32), {name: PHOTO[..., n] / np.float32(255) for n, name in enumerate("RGB")}


@pytest.mark.parametrize(
    "channels",
    [
        {"A": MATTE},
        {"Y": MATTE.astype(np.float16)},
        {"R": MATTE, "G": 0 * MATTE, "B": 0 * MATTE, "A": 0 * MATTE},
        BEAUTY | {"A": MATTE, "Z": MATTE + 5},
        BEAUTY | {"A": 0 * MATTE + 1, "mask.a": MATTE},
        {"ViewLayer.Combined.R": BEAUTY["R"], "ViewLayer.IndexOB.X": LABELS[0].astype(np.float32)},
        {"id": LABELS[0].astype(np.uint32)},
    ],
)
def test_exr_channels(tmp_path, channels):
    OpenEXR.File({}, dict(channels)).write(str(path := tmp_path / "m.exr"))
    assert np.array_equal(read_mask(path), TRUE[:1])


@pytest.mark.parametrize("names", ["A", "RGBA"])
def test_an_exr_matte_that_is_stored_in_its_box(tmp_path, names):
    box = np.ascontiguousarray(MATTE[10:40, 8:40])
    windows = {"dataWindow": np.int32([[8, 10], [39, 39]]), "displayWindow": np.int32([[0, 0], [63, 47]])}
    channels = dict.fromkeys(names, box) | ({"A": box * 0 + 1} if "R" in names else {})
    OpenEXR.File({name: tuple(each) for name, each in windows.items()}, channels).write(str(tmp_path / "m.exr"))
    assert np.array_equal(read_mask(tmp_path / "m.exr"), TRUE[:1])


@pytest.mark.parametrize("values", [TRUE, LABELS.astype(np.int64), painted(-9, 7, dtype=np.float32)[:, None]])
def test_arrays(tmp_path, values):
    np.savez(tmp_path / "m.npz", scores=np.ones(3), masks=values)
    assert np.array_equal(read_mask(tmp_path / "m.npz"), TRUE)


def test_a_zip_and_a_pattern(tmp_path):
    with zipfile.ZipFile(tmp_path / "m.zip", "w") as archive:
        for file in saved(tmp_path, LABELS).glob("*.png"):
            archive.write(file, f"masks/{file.name}")
            archive.writestr(f"__MACOSX/masks/._{file.name}", "")
    assert np.array_equal(read_mask(tmp_path / "m.zip"), TRUE) and np.array_equal(read_mask(tmp_path / "#.png"), TRUE)


@pytest.mark.parametrize("blur", [0.6, 2, 9])
def test_soft_edges_are_kept(tmp_path, blur):
    matte = cv2.GaussianBlur(np.pad(np.full((90, 120), 255, np.uint8), 60), (0, 0), blur)
    assert np.abs(soft(saved(tmp_path, [matte])) - matte / 255).max() < 0.01


@pytest.mark.parametrize("level", [0, 16, 255])
def test_blank_masks(tmp_path, level):
    assert (soft(saved(tmp_path, painted(level))) == (level == 255)).all()


def test_channel_and_invert(tmp_path):
    saved(tmp_path, painted((0, 0, 255), (255, 0, 0), (0, 255, 0)))
    assert np.array_equal(soft(tmp_path, channel="green"), LABELS == 2)
    assert np.array_equal(soft(tmp_path, channel="blue", invert=True), TRUE)
    with pytest.raises(ValueError, match="no alpha"):
        soft(tmp_path, channel="alpha")


def test_the_mask_editor_marks_what_is_transparent(tmp_path):
    Image.fromarray(with_alpha(PHOTO, painted(255, 0))[0]).save(path := tmp_path / "clipspace-mask-1.png")
    assert np.array_equal(read_mask(path), TRUE[:1])


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        ([PHOTO], "picture in colour"),
        (PHOTO * TRUE[:2, ..., None], "picture in colour"),
        (painted((255, 255, 255), (200, 0, 0)), "none of its colours is black"),
        (painted((0, 255, 0), (255, 255, 255)), "none of its colours is black"),
        (with_alpha(painted(0, 0, 255)[..., None], painted(0, 255)), "different masks"),
        ([LABELS[0], LABELS[1, :20]], "frame 1 differs"),
    ],
)
def test_what_is_ambiguous_is_named(tmp_path, frames, message):
    with pytest.raises(ValueError, match=message):
        read_mask(saved(tmp_path, frames))


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".webp", ".bmp"])
@pytest.mark.filterwarnings("ignore")
def test_a_damaged_image_is_read_or_named(tmp_path, suffix):
    path, rng = saved(tmp_path, KINDS["dark red"][:1, ::4, ::4], suffix) / f"0{suffix}", np.random.default_rng(0)
    whole = np.fromfile(path, np.uint8)
    for _ in range(40):
        content = whole[: rng.choice([len(whole), len(whole), rng.integers(1, len(whole))])].copy()
        content[rng.integers(len(content))] ^= 1 << rng.integers(8)
        content.tofile(path)
        try:
            assert len(read_mask(path)) == 1
        except ValueError as error:
            assert path.name in str(error)


def test_memory_is_level_with_length(tmp_path):
    saved(tmp_path, [np.tile(LABELS[0], (4, 4))] * 40)
    peaks = []
    for count in (4, 40):
        tracemalloc.start()
        with open_masks(tmp_path, count=count) as masks:
            assert sum(1 for _ in masks.frames) == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.1 * peaks[0]
