"""Camera files as solvers and other programs write them by default."""

import contextlib
import json
import random
import shutil
import struct
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from support.scenes import random_poses, wall
from wiw_core import read_camera
from wiw_core.camera.formats import files_read, read_track
from wiw_core.camera.formats.numbering import in_words, order_images
from wiw_core.camera.formats.text import chan_text
from wiw_core.scene.conform import tie_target

CASES = Path(__file__).parents[1] / "cases/cameras"
C2W = random_poses(5, 3).numpy()
W2C, K, LENS = np.linalg.inv(C2W), np.array([[80, 0, 33], [0, 81, 17], [0, 0, 1.0]]), [80, 81, 33, 17]


def on_clip(path, frames=5, **options):
    return tie_target(read_track(path), wall(frames, (64, 36)), **options).camera


@pytest.mark.parametrize(
    ("name", "focal"),
    [
        ("megasam.npz", 80),
        ("da3.npz", 80),
        ("uni3c.json", 80),
        ("colmap_binary", 80),
        ("colmap_binary/cameras.bin", 80),
        ("full_hd_lens", 33.333),
        ("vipe.npz", 55.426),
        ("nerfstudio_list.json", 55.426),
    ],
)
def test_the_truck(name, focal):
    camera, truck = on_clip(CASES / name), torch.eye(4).repeat(5, 1, 1)
    truck[:, 0, 3] = torch.arange(5) / 10
    torch.testing.assert_close(camera.c2w, truck)
    assert camera.intrinsics[0].tolist() == pytest.approx([focal, focal, 32, 18], abs=1e-3)


@pytest.mark.parametrize("name", ["images.txt", "transforms.json"])
def test_lost_frames_are_bridged_and_named(name):
    camera, notes = tie_target(read_track(CASES / "lost_frames" / name), wall(12, (64, 36)))
    torch.testing.assert_close(camera.c2w[:, 0, 3], torch.arange(12) / 10)
    assert notes == ("The file has no pose for frames 3 to 6. The path is bridged there.",)
    with pytest.warns(UserWarning, match="frames 3 to 6"):
        assert read_camera(CASES / "lost_frames" / name).matches(camera)


def test_map_coordinates_keep_their_steps_and_their_place():
    camera = read_camera(CASES / "map_coordinates.tum")
    assert camera.c2w[0, :3, 3].tolist() == [400000, 5000000, 100]
    for each in (camera, camera.resized((64, 36))[1:], on_clip(CASES / "map_coordinates.tum", 12)):
        assert each.c2w[:, 1, 3].diff().numpy() == pytest.approx(0.05, abs=1e-6)


def test_a_repeated_time_is_left_out_but_rounded_times_are_refused(tmp_path):
    track = read_track(CASES / "repeated_time.txt")
    assert len(track.camera) == 299 and "line 151" in track.notes[0]
    (tmp_path / "a.txt").write_text("".join(f"1.30503E+09 {n} 0 0 0 0 0 1\n" for n in range(9)))
    with pytest.raises(ValueError, match="line 2 repeats"):
        read_track(tmp_path / "a.txt")


def test_a_gltfs_cameras_go_by_number_if_they_have_no_name(tmp_path):
    assert read_camera(CASES / "nameless.gltf").intrinsics[0, 1] == pytest.approx(540 / np.tan(0.3))
    document = json.loads((CASES / "nameless.gltf").read_bytes())
    document["nodes"][1] = {"camera": 0, "translation": [7, 0, 0]}
    (path := tmp_path / "a.gltf").write_text(json.dumps(document))
    with pytest.raises(ValueError, match="cameras: 1, 2"):
        read_camera(path)
    assert read_camera(path, name="2").c2w[0, 0, 3] == 7


def binary_model(folder, model=4, parameters=(*LENS, 0.1, 0, 0, 0)):
    (folder / "cameras.bin").write_bytes(struct.pack(f"<QIiQQ{len(parameters)}d", 1, 9, model, 64, 36, *parameters))
    content = struct.pack("<Q", 5)
    for n in (3, 0, 4, 1, 2):
        turn = Rotation.from_matrix(W2C[n, :3, :3]).as_quat()[..., [3, 0, 1, 2]]
        content += struct.pack("<I7dI", 20 - n, *turn, *W2C[n, :3, 3], 9) + f"été/v2 {n + 8}.jpg\0".encode()
        content += struct.pack("<Q", n) + struct.pack("<ddq", 1, 2, -1) * n
    (folder / "images.bin").write_bytes(content)
    return folder / "images.bin"


def vipe(folder, kept=slice(None), model="PINHOLE"):
    for name, data in (("pose", C2W), ("intrinsics", np.tile(LENS, (5, 1)))):
        (folder / name).mkdir(exist_ok=True)
        np.savez(folder / name / "clip.npz", data=data[kept], inds=np.arange(5)[kept])
    (folder / "intrinsics/clip_camera.txt").write_text(f"0: {model}\n")
    return folder / "pose/clip.npz"


def archive(folder, **arrays):
    np.savez_compressed(folder / "a.npz", **arrays)
    return folder / "a.npz"


def loose(folder, **arrays):
    for name, array in arrays.items():
        np.save(folder / name, array)
    return folder / "intrinsics.npy"


def uni3c(folder):
    cameras = {"intrinsic": K.tolist(), "extrinsic": W2C.tolist(), "height": 36, "width": 64}
    (folder / "cam_info.json").write_text(json.dumps(cameras))
    return folder / "cam_info.json"


EVERY_K, SEVENS = np.tile(K, (5, 1, 1)), np.hstack((W2C[:, :3, 3], Rotation.from_matrix(W2C[:, :3, :3]).as_quat()))
HALF = np.diag([0.5, 0.5, 1])
WRITERS = {
    "colmap": binary_model,
    "vipe": vipe,
    "vipe by its lens": lambda at: vipe(at).parents[1] / "intrinsics/clip.npz",
    "vipe's folder": lambda at: vipe(at).parents[1],
    "uni3c": uni3c,
    "da3": lambda at: archive(at, depth=np.ones((5, 18, 32)), extrinsics=W2C[:, :3], intrinsics=HALF @ EVERY_K),
    "vggt": lambda at: archive(
        at, depth=np.ones((5, 36, 64, 1)), extrinsic=W2C[:, :3], intrinsic=EVERY_K, pose_enc_list=None
    ),
    "a batch": lambda at: archive(at, images=np.ones((1, 5, 3, 36, 64)), extrinsic=W2C[None], intrinsic=EVERY_K[None]),
    "megasam": lambda at: archive(at, images=np.ones((5, 36, 64, 3)), cam_c2w=C2W, intrinsic=K),
    "megasam's folder": lambda at: loose(at, poses=SEVENS, disps=np.ones(1), intrinsics=np.tile(LENS, (5, 1))),
    "fractions": lambda at: loose(at, poses=C2W, intrinsics=np.divide(LENS, [64, 36, 64, 36])),
    "extrinsics.npy": lambda at: loose(at, extrinsics=W2C, intrinsics=EVERY_K),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_a_turning_path_and_an_off_centre_lens_come_through(tmp_path, kind):
    camera = on_clip(WRITERS[kind](tmp_path), origin="keep the file's world")
    torch.testing.assert_close(camera.c2w, torch.from_numpy(C2W).float())
    assert camera.intrinsics[-1].tolist() == pytest.approx(LENS, abs=1e-3)


def test_frames_that_an_archive_lacks_or_marks_as_lost_are_gaps(tmp_path):
    lost = np.where(np.isin(np.arange(5), (0, 3))[:, None, None], np.nan, W2C)
    for path in (vipe(tmp_path, [1, 2, 4]), archive(tmp_path, extrinsics=lost)):
        camera, notes = tie_target(read_track(path), wall(5), origin="keep the file's world")
        torch.testing.assert_close(camera.c2w[[0, 1, 2, 4]], torch.from_numpy(C2W[[1, 1, 2, 4]]).float())
        assert "frame 3" in notes[0] and "frame 0" in notes[1]


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda at: binary_model(at, 5), "fisheye"),
        (lambda at: vipe(at, model="PANORAMA"), "PANORAMA"),
        (lambda at: loose(at, poses=SEVENS, intrinsics=K), "rows of 7"),
        (lambda at: loose(at, intrinsics=K), "poses.npy is not beside it"),
        (lambda at: archive(at, cam_c2w=C2W, intrinsic=K.T), "transposed"),
        (lambda at: archive(at, cam_c2w=np.array([None])), "not a plain array"),
        (lambda at: archive(at, depth=np.ones((5, 4, 4))), "no array called"),
    ],
)
def test_what_is_ambiguous_or_unusable_is_named(tmp_path, write, message):
    with pytest.raises(ValueError, match=message):
        read_track(write(tmp_path))


@pytest.mark.parametrize(
    ("names", "order", "numbers"),
    [
        (["s1_v2.10.png", "s1_v2.9.png"], [1, 0], [9, 10]),
        (["./train/r_3", "train\\r_1"], [1, 0], [1, 3]),
        (["101.95.png", "102.1.png", "101.9.png"], [2, 0, 1], [101.9, 101.95, 102.1]),
        (["71_a.jpg", "8_b.jpg"], [1, 0], None),
        (["", ""], [0, 1], None),
    ],
)
def test_images_go_by_the_number_in_their_names(names, order, numbers):
    found, stamps = order_images(names)
    assert found == order and (stamps is None if numbers is None else stamps.tolist() == numbers)


def test_a_rig_asks_for_one_of_its_cameras():
    names = ["left/1.png", "right/1.png", "left/2.png", "right/2.png"]
    assert order_images(names, "right")[0] == [1, 3]
    with pytest.raises(ValueError, match="one of left, right"):
        order_images(names)
    assert in_words(np.arange(0, 20, 2)) == "frames 0, 2, 4, 6, 8, 10 and 4 more"


def test_every_partner_file_counts_whichever_is_chosen(tmp_path):
    for folder in ("lost_frames", "colmap_binary", "full_hd_lens"):
        pair = {each for each in (CASES / folder).iterdir() if each.suffix != ".json"}
        assert all(set(files_read(each)) == pair for each in pair)
    assert len(files_read(vipe(tmp_path))) == len(files_read(tmp_path / "intrinsics/clip.npz")) == 3
    (tmp_path / "my keys.bin").touch()
    (tmp_path / "a.gltf").write_text(json.dumps({"buffers": [{"uri": "my%20keys.bin"}]}))
    assert [each.name for each in files_read(tmp_path / "a.gltf")] == ["a.gltf", "my keys.bin"]


def keyframes(folder, size=(128, 72), **properties):
    """Each property is a mapping from frames to values, with "" as the frame of a constant."""
    text = f"Adobe After Effects 8.0 Keyframe Data\r\n\r\n\tUnits Per Second\t24\r\n\tSource Width\t{size[0]}\r\n"
    text += f"\tSource Height\t{size[1]}\r\n\tSource Pixel Aspect Ratio\t1\r\n\tComp Pixel Aspect Ratio\t1\r\n\r\n"
    for name, keys in properties.items():
        group = "Camera Options" if name in ("Zoom", "Aperture") else "Transform"
        text += f"{group}\t{name.replace('_', ' ')}\r\n\tFrame\tpixels\t\r\n"
        text += "".join("\t".join(map(str, ("", frame, *np.ravel(keys[frame]), "\r\n"))) for frame in keys) + "\r\n"
    (folder / "ae.txt").write_bytes((text + "\r\nEnd of Keyframe Data\r\n").encode())
    return folder / "ae.txt"


@pytest.mark.parametrize(("size", "zoom"), [((128, 72), 160), ((100, 100), 80)])
def test_an_after_effects_truck_is_scaled_by_its_zoom(tmp_path, size, zoom):
    position = {0: (64, 36, -zoom), 4: (64 + zoom / 10, 36, -zoom)}
    path = keyframes(tmp_path, size, Zoom={"": zoom}, Aperture={"": 25}, Position=position)
    camera, notes = tie_target(read_track(path), wall(5, (64, 36), depth=4.0))
    torch.testing.assert_close(camera.c2w[:, 0, 3], torch.arange(5) / 10)
    assert camera.intrinsics[0].tolist() == [80, 80, 32, 18] and "easing" in notes[0]


@pytest.mark.parametrize(
    ("properties", "right", "forward"),
    [
        ({"Y_Rotation": {"": 90}}, [0, 0, -1], [1, 0, 0]),
        ({"X_Rotation": {"": 90}}, [1, 0, 0], [0, -1, 0]),
        ({"Rotation": {"": 90}}, [0, 1, 0], [0, 0, 1]),
        ({"Orientation": {"": (90, 90, 0)}}, [0, 1, 0], [1, 0, 0]),
        ({"Orientation": {"": (0, 90, 0)}, "X_Rotation": {"": 90}}, [0, 0, -1], [0, -1, 0]),
        ({"Orientation": {0: (0, 350, 0), 2: (0, 10, 0)}}, [1, 0, 0], [0, 0, 1]),
        ({"Point_of_Interest": {"": (-5, 0, 0)}, "Z_Rotation": {"": 90}}, [0, 1, 0], [-1, 0, 0]),
    ],
)
def test_after_effects_turns(tmp_path, properties, right, forward):
    pose = read_camera(keyframes(tmp_path, Position={0: (0, 0, 0), 2: (0, 0, 0)}, **properties)).c2w[1]
    assert pose[:3, 0].tolist() + pose[:3, 2].tolist() == pytest.approx(right + forward, abs=1e-6)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("160.5", "160,5", "has a comma"),
        ("Transform\tPosition", "Camera Options\tZoom", "a second"),
        ("\t2\t4\t5\t6", "\t2\t4\t5", "a value missing"),
        ("End of", "Expression Data\nwiggle(1, 2)\nEnd of", "has an expression"),
        ("Transform\tPosition", "Transformieren\tPosition", "in English"),
    ],
)
def test_after_effects_text_that_would_mislead_is_refused(tmp_path, old, new, message):
    path = keyframes(tmp_path, Zoom={"": 160.5}, Position={0: (1, 2, 3), 2: (4, 5, 6)})
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(ValueError, match=message):
        read_track(path)


@pytest.mark.parametrize("kind", ["colmap", "vipe", "uni3c", "da3", "megasam's folder", "after effects", "list"])
@pytest.mark.filterwarnings("ignore")
def test_a_damaged_file_is_read_or_refused(tmp_path, kind):
    others = {
        "after effects": lambda at: keyframes(at, Zoom={"": 9}, Orientation={0: (1, 2, 3), 2: (4, 5, 6)}),
        "list": lambda at: Path(shutil.copyfile(CASES / "nerfstudio_list.json", at / "a.json")),
    }
    path, choose = (WRITERS | others)[kind](tmp_path), random.Random(0)
    for file in files_read(path):
        content = file.read_bytes()
        for _ in range(80):
            at, inserted = choose.randrange(len(content)), choose.choice([choose.randbytes(1), b"9", b"-", b"e9", b""])
            file.write_bytes(content[:at] + inserted + content[at + choose.choice([1, 1, 1, 0, len(content)]) :])
            with contextlib.suppress(ValueError):
                assert read_camera(path).c2w.isfinite().all()
        file.write_bytes(content)


def test_text_is_parsed_in_little_memory_and_has_a_limit(tmp_path, monkeypatch):
    (path := tmp_path / "a.chan").write_text(chan_text(wall(1).camera[[0] * 4000].resized((64, 36))))
    tracemalloc.start()
    read_track(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000 * 800
    monkeypatch.setattr("wiw_core.camera.formats.track.MAX_POSES", 100)
    with pytest.raises(ValueError, match="more than 100 poses"):
        read_track(path)


@pytest.mark.parametrize("header", ["QW,qx,qy,qz,note,tx,ty,tz,timestamp", "# q_w q_x q_y q_z note x y z t"])
def test_a_header_sets_the_order_of_the_columns(tmp_path, header):
    turns = Rotation.from_matrix(C2W[:, :3, :3]).as_quat()[..., [3, 0, 1, 2]]
    rows = [",".join(map(str, [*turns[n], "ok", *C2W[n, :3, 3], n / 30])) for n in range(5)]
    (tmp_path / "a.csv").write_text("\n".join([header, *rows]))
    torch.testing.assert_close(read_camera(tmp_path / "a.csv").c2w, torch.from_numpy(C2W).float())
