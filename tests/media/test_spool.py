import sys

import psutil
import pytest
import torch

from wiw_core.media.spool import Spool, one_at_a_time


def test_it_is_an_ordinary_tensor_and_leaves_no_file(tmp_path):
    frames = torch.rand(5, 6, 8, 3)
    spooled = Spool(frames.shape, tmp_path).fill(frames.permute(0, 3, 1, 2).contiguous().permute(0, 2, 3, 1).split(2))
    assert type(spooled) is torch.Tensor and torch.equal(torch.cat(list(one_at_a_time(spooled))), frames)
    part = spooled[3:]
    del spooled
    assert (part.numpy() == frames[3:].numpy()).all()
    del part
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="Windows drops the pages only when it needs them")
def test_writing_and_reading_a_long_clip_takes_no_ram(tmp_path):
    frame, process = torch.ones(1, 512, 512, 3), psutil.Process()
    before, used = process.memory_info().rss, []
    for each in one_at_a_time(Spool((64, 512, 512, 3), tmp_path).fill([frame] * 64)):
        assert each.sum() == frame.numel()
        used.append(process.memory_info().rss - before)
    assert max(used) < 8 * frame.nbytes


def test_a_full_disk_is_found_before_any_frame_is_made(tmp_path):
    with pytest.raises(ValueError, match=r"Keeping the frames needs .* GB"):
        Spool((2**20, 2**14, 2**14, 3), tmp_path)
