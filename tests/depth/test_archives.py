"""A solver's archive makes a scene in one step. The names, shapes and types are those that each solver writes."""

import functools
import zipfile

import numpy as np
import OpenEXR
import pytest
import torch

from support.media import encode
from support.scenes import court
from wiw_core import load_scene
from wiw_core.camera.poses import between
from wiw_core.depth.archives import files_behind, require_whole_picture, solver_folders
from wiw_core.depth.files import read_depth
from wiw_core.images import as_bytes, pick
from wiw_core.media.video_reader import read_video
from wiw_core.scene.load import Source, scene_from_depth, solved_scene

SIZE, UNIT = (112, 70), 0.02  # the solver's own, so its pixels are not quite square and all its depth is below 1
WORLD = np.array([[0, 0, 1, 3], [0, 1, 0, -2], [-1, 0, 0, 5], [0, 0, 0, 1.0]])


def truth():
    return court((0, 2, 4, 6))[0]


@functools.cache
def solved():
    """Depth, camera-to-world poses and lens matrices."""
    c2w = truth().camera.c2w.double().numpy().copy()
    c2w[:, :3, 3] *= UNIT
    lens = np.tile(np.eye(3, dtype=np.float32), (4, 1, 1))
    lens[:, (0, 1, 0, 1), (0, 1, 2, 2)] = truth().camera.intrinsics.numpy() * np.tile(np.divide(SIZE, truth().size), 2)
    return (pick(truth().depth, SIZE) * UNIT).clamp(max=0.99).numpy(), WORLD @ c2w, lens


def da3(folder, **changes):
    depth, c2w, lens = solved()
    (path := folder / "exports/mini_npz/results.npz").parent.mkdir(parents=True)
    arrays = {"depth": depth, "conf": depth, "extrinsics": np.linalg.inv(c2w)[:, :3], "intrinsics": lens} | changes
    np.savez_compressed(path, **{name: each for name, each in arrays.items() if each is not None})
    return path


def megasam(folder):
    depth, c2w, lens = solved()
    images = np.zeros((*depth.shape, 3), np.uint8)
    np.savez(
        path := folder / "a_sgd_cvd_hr.npz", images=images, depths=np.float16(depth), intrinsic=lens[0], cam_c2w=c2w
    )
    return path


def vggt(folder):
    depth, c2w, lens = solved()
    others = {"pose_enc": np.zeros((4, 9)), "pose_enc_list": None, "images": np.zeros((4, 3, *SIZE[::-1]))}
    cameras = {"extrinsic": np.linalg.inv(c2w)[:, :3], "intrinsic": lens}
    np.savez(path := folder / "predictions.npz", **others, depth=depth[..., None], depth_conf=depth, **cameras)
    return path


def vipe(folder, kept=(0, 1, 2, 3)):
    (depth, c2w, lens), kept = solved(), list(kept)
    for name in ("depth", "pose", "intrinsics"):
        (folder / name).mkdir()
    np.savez(folder / "pose/a.npz", data=c2w[kept], inds=kept)
    np.savez(folder / "intrinsics/a.npz", data=lens[:, (0, 1, 0, 1), (0, 1, 2, 2)], inds=range(4))
    with zipfile.ZipFile(path := folder / "depth/a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for number, frame in enumerate(depth):
            OpenEXR.File({}, {"Z": np.float16(frame)}).write(str(folder / "frame.exr"))
            archive.write(folder / "frame.exr", f"{number:05}.exr")
    return path


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return encode(tmp_path_factory.mktemp("clip") / "v.mkv", as_bytes(truth().frames), "-c:v", "ffv1")


@pytest.mark.parametrize("write", [da3, megasam, vggt, vipe])
def test_the_scene_has_the_archives_depth_lens_and_poses(tmp_path, video, write):
    scene, c2w = load_scene(video, write(tmp_path)), torch.from_numpy(solved()[1])
    torch.testing.assert_close(scene.camera.c2w, between(c2w[0], c2w).float(), atol=1e-5, rtol=0)
    torch.testing.assert_close(scene.camera.intrinsics, truth().camera.intrinsics, atol=0.01, rtol=0)
    assert float((pick(scene.depth, SIZE) / torch.from_numpy(solved()[0])).median()) == pytest.approx(1, abs=0.01)
    assert scene.depth_error is not None  # which only a network's depth has


@pytest.mark.parametrize("write", [da3, vipe])
def test_a_trim_keeps_each_pose_with_its_depth_and_the_output_folder_will_do(tmp_path, write):
    assert solver_folders([write(tmp_path).as_posix(), "depth/a.zip", "b/c.npz"]) == {tmp_path.as_posix()}
    maps = read_depth(tmp_path, first=1, count=2)
    np.testing.assert_allclose(maps.c2w, solved()[1][1:3], atol=1e-5)
    np.testing.assert_allclose(maps.values, solved()[0][1:3], rtol=1e-3)


def test_vipes_files_stand_for_each_other_and_its_lost_poses_are_named(tmp_path):
    path = vipe(tmp_path, kept=(0, 1, 3))
    maps = read_depth(tmp_path / "pose/a.npz")
    np.testing.assert_allclose(maps.c2w[[0, 1, 3]], solved()[1][[0, 1, 3]], atol=1e-5)
    assert "no pose for frame 2" in maps.notes[0]
    assert set(files_behind(path)) == {path, tmp_path / "pose/a.npz", tmp_path / "intrinsics/a.npz"}
    assert "no poses" in read_depth(path.rename(tmp_path / "a.zip")).notes[0]
    with pytest.raises(ValueError, match="cameras and no depth"):
        read_depth(tmp_path / "pose/a.npz")


def test_solve_camera_ignores_the_poses_and_keeps_the_lens(tmp_path, video):
    wrong = np.tile(np.eye(4), (4, 1, 1))
    wrong[:, 1, 3] = range(4)
    scene = solved_scene(Source(read_video(video)), read_depth(da3(tmp_path, extrinsics=wrong)))
    torch.testing.assert_close(scene.camera.intrinsics, truth().camera.intrinsics, atol=0.01, rtol=0)
    assert scene.camera.c2w[:, :3, 3].abs().max() < 0.1


def test_poses_with_no_lens_say_so(tmp_path, video):
    scene = scene_from_depth(Source(read_video(video), 64), read_depth(da3(tmp_path, intrinsics=None)))
    assert "No lens was found" in " ".join(scene.notes)


def test_depth_anything_3_with_no_cameras_is_still_distance(tmp_path):
    maps = read_depth(da3(tmp_path, extrinsics=None, intrinsics=None))
    assert maps.usual_kind == "distance" and maps.is_estimated and maps.c2w is None


def test_too_few_poses_are_refused(tmp_path):
    with pytest.raises(ValueError, match="4 depth maps, and 3 poses"):
        read_depth(da3(tmp_path, extrinsics=solved()[1][:3], intrinsics=solved()[2][:3]))


def test_a_square_crop_is_not_taken_for_a_squeeze(tmp_path):
    lens = np.array([[30.0, 0, 14], [0, 30, 14], [0, 0, 1]])
    maps = read_depth(da3(tmp_path / "crop", depth=np.ones((4, 28, 28)), intrinsics=lens))
    with pytest.raises(ValueError, match="cropped or padded to a square"):
        require_whole_picture(maps, (90, 160))
    require_whole_picture(maps, (100, 100))
    lens[1, 1] *= 90 / 160
    require_whole_picture(read_depth(da3(tmp_path / "squeeze", depth=np.ones((4, 28, 28)), intrinsics=lens)), (90, 160))
