"""Load Frames and Save Shot in the real server, and what survives the host's own Save Video."""

from pathlib import Path
from shutil import copy

import cv2
import pytest
import torch

from support import graphs
from support.media import streams
from support.scenes import court
from tools.headless.server import RunError
from wiw_core.images import as_bytes
from wiw_core.media.video_reader import read_video

CASES = Path(__file__).parents[1] / "cases" / "video"


def drafted(graph, schemas, video):
    scene = graphs.add(graph, schemas, "WiWSolveCamera", video=video)
    return graphs.add(graph, schemas, "WiWDraft", shot=graphs.add(graph, schemas, "WiWSetUpShot", scene=scene))


def saved(server, graph, saver, kind="files"):
    return [graphs.output_file(server, each) for each in server.run(graph)[saver[0]][kind]]


def test_frames_go_through_a_trim_and_a_draft_without_loss_and_keep_their_numbers(server, schemas):
    (folder := server.base / "input" / "plate 1").mkdir()
    picture = as_bytes(court()[0].frames[0])
    for number in range(1001, 1007):
        cv2.imwrite(str(folder / f"plate.{number}.png"), picture.numpy())
    loaded = graphs.add(graph := {}, schemas, "WiWLoadFrames", name=folder.name, frame_rate=4)
    trimmed = graphs.add(graph, schemas, "Video Slice", video=loaded, start_time=0.5, duration=0.75)
    video = drafted(graph, schemas, trimmed)
    saver = graphs.add(graph, schemas, "WiWSaveShot", video=video, format="PNG frames", filename_prefix="a_b/take_2")
    files = saved(server, graph, saver)
    assert [file.name for file in files] == [f"take_2.{number}.png" for number in (1003, 1004, 1005)]
    assert torch.equal(torch.from_numpy(cv2.imread(str(files[1]))), picture)

    # The cached Draft has not been encoded yet, and still serves the host's own node.
    (mp4,) = saved(server, graph, graphs.add(graph, schemas, "SaveVideo", video=video), "images")
    assert (streams(mp4)[0]["nb_frames"], streams(mp4)[0]["avg_frame_rate"]) == ("3", "4/1")
    graph[saver[0]]["inputs"] |= {"video": loaded, "passes": "EXR layers"}
    with pytest.raises(RunError, match="straight from Draft or Finish"):
        server.run(graph)


@pytest.mark.parametrize("name", ["timecode.mov", "second_track_is_default.mkv"])
def test_save_video_keeps_the_timecode_and_every_track(server, schemas, name):
    source = read_video(copy(CASES / name, server.base / "input"), max_frames=1).playback
    video = drafted(graph := {}, schemas, graphs.add(graph, schemas, "LoadVideo", file=name))
    (file,) = saved(server, graph, graphs.add(graph, schemas, "SaveVideo", video=video), "images")
    assert read_video(file).playback.timecode == source.timecode
    assert [(each["channels"], each["disposition"]["default"]) for each in streams(file, "a")] == [
        (len(track.waveform), number == 0) for number, track in enumerate(source.tracks)
    ]
    assert not list(file.parent.glob(".*"))
