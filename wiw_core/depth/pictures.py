"""Image files as numbers, with no colour management: what depth maps and masks are stored in."""

import contextlib
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

import cv2
import numpy as np
from PIL import Image

from ..files import require_space
from ..limits import require_within_limits
from ..media.sequence import FRAME_SUFFIXES, FrameSequence, find_sequence

IMAGE_SUFFIXES = (*FRAME_SUFFIXES, ".bmp", ".webp")
ARRAY_SUFFIXES = (".npy", ".npz")
VIDEO_SUFFIXES = (".mp4", ".mov", ".mkv", ".webm", ".avi", ".m4v", ".mxf", ".mts", ".gif")
ALL_SUFFIXES = (*IMAGE_SUFFIXES, *ARRAY_SUFFIXES, *VIDEO_SUFFIXES, ".zip")
MAX_ZIP_BYTES = 2**33  # unpacked
EXIF_ORIENTATION = 0x0112
# For each EXIF orientation: whether to mirror left to right, and then the quarter turns anticlockwise.
UPRIGHT = {2: (True, 0), 3: (False, 2), 4: (True, 2), 5: (True, 1), 6: (False, 3), 7: (True, 3), 8: (False, 1)}


def holds_images(path: Path) -> bool:
    """Whether `image_files` reads it: a folder, a pattern, a zip of frames or one image."""
    return path.is_dir() or path.suffix.lower() in (*IMAGE_SUFFIXES, ".zip")


def _unpack(path: Path, folder: Path) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            members = [(PureWindowsPath(each.filename), each) for each in archive.infolist() if not each.is_dir()]
            members = [(name, each) for name, each in members if name.suffix.lower() in IMAGE_SUFFIXES]
            members = [(name, each) for name, each in members if name.name[0] != "." and ":" not in name.name]
            if len(folders := sorted({str(name.parent) for name, _ in members})) != 1:
                raise ValueError(f"it must hold one folder of frames, but has {', '.join(folders[:4]) or 'no frames'}")
            if (size := sum(each.file_size for _, each in members)) > MAX_ZIP_BYTES:
                raise ValueError(f"it unpacks to more than {MAX_ZIP_BYTES >> 30} GiB. Unzip it, and load the folder")
            require_space(folder, size, "Unpacking it")
            for name, member in members:
                with archive.open(member) as packed, (folder / name.name).open("wb") as file:
                    shutil.copyfileobj(packed, file)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError) as error:
        raise ValueError(f"{path.name} is not a readable zip file.") from error


@contextlib.contextmanager
def image_files(path: Path) -> Iterator[FrameSequence]:
    """The frames' files in order. Those of a zip, as ViPE saves depth and masks, last as long as the block."""
    if path.suffix.lower() == ".zip" and not path.is_dir():
        with tempfile.TemporaryDirectory() as folder:
            _unpack(path, Path(folder))
            yield find_sequence(Path(folder), IMAGE_SUFFIXES)
    else:
        yield find_sequence(path, IMAGE_SUFFIXES)


def _pixels(path: Path, content: np.ndarray) -> np.ndarray | None:
    """Pillow reads the header, and OpenCV the pixels, because Pillow cuts 16-bit colour down to 8 bits."""
    with Image.open(path) as image:
        require_within_limits(path.name, 1, image.size)
        if image.format != "MPO" and getattr(image, "n_frames", 1) > 1:  # an MPO is a JPEG with previews
            raise ValueError(f"{path.name} holds several pictures. Export it as numbered frames or as a video.")
        if image.mode == "P" and not any(image.getpalette() or ()) and "transparency" not in image.info:
            return np.array(image)  # labels that were saved with no colours
        # OpenCV turns a TIFF upright by itself.
        orientation = image.getexif().get(EXIF_ORIENTATION, 1) if image.format in ("JPEG", "MPO", "WEBP") else 1
        if image.format == "TIFF" and image.mode == "LA":  # OpenCV would drop the alpha
            return np.array(image.convert("RGBA"))
    if (pixels := cv2.imdecode(content, cv2.IMREAD_UNCHANGED)) is None:
        return None
    is_mirrored, turns = UPRIGHT.get(orientation, (False, 0))
    return np.rot90(pixels[:, ::-1] if is_mirrored else pixels, turns)


def read_picture(path: Path) -> np.ndarray:
    """Grey [H, W, 1], RGB or RGBA, upright and in the file's own number type. A palette gives its colours."""
    content = np.fromfile(path, np.uint8)
    if len(content) > 24 and content[12:16].tobytes() == b"IHDR":  # a PNG, whose size Pillow may refuse to tell
        width, height = content[16:24].view(">u4").tolist()
        require_within_limits(path.name, 1, (width, height))
    try:
        try:
            pixels = _pixels(path, content)
        except Image.UnidentifiedImageError:  # Pillow does not know a TIFF with several channels of floats
            pixels = cv2.imdecode(content, cv2.IMREAD_UNCHANGED) if content[:2].tobytes() in (b"II", b"MM") else None
    except (OSError, SyntaxError, EOFError, TypeError, cv2.error, Image.DecompressionBombError):
        pixels = None
    if pixels is None:
        raise ValueError(f"{path.name} is not a readable {path.suffix[1:].upper()} file.")
    require_within_limits(path.name, 1, (pixels.shape[1], pixels.shape[0]))
    if pixels.ndim == 2:
        return np.ascontiguousarray(pixels)[..., None]
    return np.take(pixels, [2, 1, 0, 3][: pixels.shape[-1]] if pixels.shape[-1] > 2 else [0, 0, 0, 1], axis=-1)
