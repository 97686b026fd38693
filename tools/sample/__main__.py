"""Write sample/ again: python -m tools.sample"""

import json
import math
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import torch
from PIL import Image
from torch import Tensor

from wiw_core import Scene
from wiw_core.images import as_bytes
from wiw_core.media.playback import Audio, Playback
from wiw_core.media.video_writer import write_video
from wiw_core.scene.sample import BODY, DRIVER, EDITED_FRAME, FOLDER, SECOND_VIEW, WHITE_DEPTH, second_camera

from . import courtyard
from .rig import figure_glb, robot_rig

SAMPLE_RATE = 44100


def footsteps() -> Audio:
    """A soft note each time a foot lands, so that sync can be heard."""
    seconds = torch.arange(courtyard.FRAMES * SAMPLE_RATE // courtyard.FRAME_RATE) / SAMPLE_RATE
    beats = seconds * courtyard.STEPS_PER_SECOND - 0.5
    since = (beats - beats.floor()) / courtyard.STEPS_PER_SECOND
    pitch = torch.tensor([262.0, 330.0, 392.0, 330.0])[beats.floor().long() % 4]
    notes = 0.3 * (2 * math.pi * pitch * since).sin() * (-16 * since).exp() * (beats >= 0)
    return Audio(notes[None], SAMPLE_RATE)


def write_lossless(path: Path, maps: Tensor) -> None:
    """Maps in 0..1 as 16-bit grey FFV1."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("ffv1", courtyard.FRAME_RATE, options={"coder": "range_def", "g": "300"})
        assert isinstance(stream, av.VideoStream)
        stream.width, stream.height, stream.pix_fmt = maps.shape[2], maps.shape[1], "gray16le"
        for levels in (maps * 65535).round().numpy().astype(np.uint16):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(levels, "gray16le")))
        container.mux(stream.encode(None))


def write_edited_frame(scene: Scene) -> None:
    """The robot in gold and crimson."""
    assert isinstance(scene.frames, Tensor) and scene.mask is not None
    frame = scene.frames[0]
    repainted = (frame[..., 1:2] * torch.tensor([1.1, 0, 0]) + frame[..., :1] * torch.tensor([0, 0.72, 0.1])).clamp(
        0, 1
    )
    edited = torch.where(scene.mask[0, ..., None], repainted, frame)
    Image.fromarray(as_bytes(edited).numpy()).save(EDITED_FRAME, quality=95, subsampling=0)


def write_bodies() -> None:
    frames = range(courtyard.FRAMES)
    BODY.write_bytes(figure_glb(robot_rig(frames), courtyard.FRAME_RATE, courtyard.source_camera()))
    DRIVER.write_bytes(figure_glb(robot_rig(frames, dancing=True), courtyard.FRAME_RATE))


def write_second_view() -> None:
    frames = courtyard.film(second_camera()).frames
    assert isinstance(frames, Tensor)
    write_video(SECOND_VIEW, [frames], Playback(Fraction(courtyard.FRAME_RATE)), crf=17)


def main() -> None:
    scene = courtyard.film(courtyard.source_camera())
    assert isinstance(scene.frames, Tensor) and scene.mask is not None
    write_video(FOLDER / "video.mp4", [scene.frames], Playback(Fraction(courtyard.FRAME_RATE), footsteps()), crf=17)
    write_lossless(FOLDER / "inverse_depth.mkv", WHITE_DEPTH / scene.depth)
    write_lossless(FOLDER / "mask.mkv", scene.mask.float())
    write_edited_frame(scene)
    write_bodies()
    cameras = {"intrinsics": scene.camera.intrinsics[0].tolist(), "c2w": scene.camera.c2w.tolist()}
    (FOLDER / "cameras.json").write_text(json.dumps(cameras) + "\n", encoding="utf-8")
    write_second_view()


if __name__ == "__main__":
    main()
