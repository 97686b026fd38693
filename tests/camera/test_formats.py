import contextlib
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from support.scenes import random_poses
from wiw_core import Camera, read_camera
from wiw_core.camera.camera import centred_intrinsics, project
from wiw_core.camera.formats.export import FORMATS, save_camera
from wiw_core.camera.formats.solvers import from_viewer
from wiw_core.camera.formats.text import ROTATION_ORDERS, chan_text
from wiw_core.camera.poses import between, from_rotvec, pose, transform

BLENDER = Path(__file__).with_name("blender")
SIZE, GL = (1280, 720), np.diag([1.0, -1, -1, 1])
REUSING_A_FOLDER = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def our_path():
    t = torch.linspace(0, 1, 12).double()[:, None]
    position = torch.tensor([0, -1.3, 0]) + t * torch.tensor([1.5, -0.4, 0.6])
    return Camera(
        pose(from_rotvec(t * torch.tensor([-0.1, -0.4, 0.2])), position),
        centred_intrinsics(SIZE, 50).expand(12, 4),
        SIZE,
    )


def assert_same(found, expected, with_lens=True):
    torch.testing.assert_close(
        between(found.c2w[0], found.c2w), between(expected.c2w[0], expected.c2w), atol=2e-4, rtol=0
    )
    if with_lens:
        torch.testing.assert_close(found.resized(expected.size).intrinsics, expected.intrinsics, atol=0.05, rtol=0)


@REUSING_A_FOLDER
@given(st.sampled_from(FORMATS), st.sampled_from(ROTATION_ORDERS), st.integers(1, 9), st.integers(0, 999))
def test_what_is_saved_reads_back_in_the_same_world(tmp_path_factory, kind, order, count, seed):
    zoom = torch.linspace(1, 2, count)[:, None] ** torch.tensor([1, 1, 0, 0])
    camera = Camera(random_poses(count, seed, 2.0), centred_intrinsics(SIZE) * zoom, SIZE)
    found = read_camera(save_camera(camera, tmp_path_factory.mktemp("ü") / "my cam", kind, 23.976, 1001, order), order)
    assert_same(found, camera)
    torch.testing.assert_close(found.c2w, camera.c2w, atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", ["from_our_chan.glb", "from_our_glb.chan"])
def test_our_path_comes_back_from_real_blender(name):
    found = read_camera(BLENDER / name)
    assert_same(found, our_path())
    torch.testing.assert_close(found.c2w, our_path().c2w, atol=2e-4, rtol=0)


def test_blender_sees_a_point_where_we_do():
    camera = our_path()
    ours = project(transform(camera.c2w.inverse(), torch.tensor([[0.5, -1, 4.3]]))[:, 0], camera.intrinsics)
    for theirs in json.loads((BLENDER / "seen.json").read_bytes()).values():
        torch.testing.assert_close(torch.tensor(theirs) * torch.tensor(SIZE), ours, atol=0.1, rtol=0)


def rows(table):
    return "".join(" ".join(map(str, row)) + "\n" for row in table)


def write(kind, folder):
    """Our path in another program's format, straight from that format's description."""
    c2w, (fx, fy, cx, cy) = our_path().c2w.double().numpy(), our_path().intrinsics[0].tolist()
    w2c, backwards = np.linalg.inv(c2w), list(enumerate(c2w))[::-1]
    if kind == "chan":
        name, text = "a.chan", chan_text(our_path(), first_frame=1001)
    elif kind == "tum":
        name, text = (
            "a.txt",
            rows(
                [1305031225.5 + n / 100, *m[:3, 3], *Rotation.from_matrix(m[:3, :3]).as_quat()]
                for n, m in enumerate(c2w)
            ),
        )
    elif kind == "re10k":
        table = ([n * 33366, fx / 1280, fy / 720, 0.5, 0.5, 0, 0, *m[:3].ravel()] for n, m in enumerate(w2c))
        name, text = "a.txt", "https://example.com/watch?v=1\n" + rows(table)
    elif kind == "colmap":
        (folder / "cameras.txt").write_text(f"# cameras\n7 SIMPLE_RADIAL 1280 720 {fx} {cx} {cy} 0.01\n")
        name, text = "images.txt", "# images\n"
        for n in (5, 2, 11, 0, 1, 3, 4, 6, 7, 8, 9, 10):
            turn = Rotation.from_matrix(w2c[n, :3, :3]).as_quat()[..., [3, 0, 1, 2]]
            text += rows([[90 - n, *turn, *w2c[n, :3, 3], 7, f"my frame {n}.jpg"], [1.5, 2.5, -1] * (n % 5)])
    elif kind == "transforms":
        frames = [{"file_path": f"frame_{n}.png", "transform_matrix": (m @ GL).tolist()} for n, m in backwards]
        name, text = "a.json", json.dumps({"w": 1280, "h": 720, "fl_x": fx, "frames": frames}, indent=1)
    elif kind == "camera path":
        frames = [
            {"camera_to_world": (m @ GL).ravel().tolist(), "fov": np.degrees(2 * np.arctan(360 / fy))} for m in c2w
        ]
        name, text = "a.json", json.dumps({"render_width": 1280, "render_height": 720, "camera_path": frames}, indent=1)
    else:
        frames = {}
        for n, m in backwards:  # rows: forward, right, up and position, each as (forward, right, up) of the world
            vectors = [(v[2], v[0], -v[1], w) for v, w in ((m[:, 2], 0), (m[:, 0], 0), (-m[:, 1], 0), (m[:, 3], 1))]
            frames[f"frame{n}"] = {"cam01": " ".join(f"[{rows([v]).strip()}]" for v in vectors), "cam02": ""}
        name, text = "a.json", json.dumps(frames, indent=1)
    (folder / name).write_text(text)
    return folder / name


KINDS = ["chan", "tum", "re10k", "colmap", "transforms", "camera path", "recammaster"]
VARIANTS = {
    "clean": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "tabs and indents": lambda text: text.replace(" ", "\t").replace("\n", " \n  "),
    "comments": lambda text: "# café\n\n" + text.replace("\n", " # note\n") + "\n\n",
    "column names": lambda text: "Shot 12\nframe tx ty tz\n" + text,
    "commas": lambda text: text.replace(" ", ",").replace("\t", ", "),
}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("kind", KINDS[:4])
def test_text_formats_read_alike_however_they_were_saved(tmp_path, kind, variant):
    path = write(kind, tmp_path)
    path.write_bytes(VARIANTS[variant](path.read_text()).encode())
    assert_same(read_camera(path), our_path(), with_lens=kind != "tum")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("kind", KINDS[4:])
def test_json_formats(tmp_path, kind, encoding):
    path = write(kind, tmp_path)
    path.write_text(path.read_text(), encoding=encoding)
    assert_same(read_camera(path), our_path(), with_lens=kind != "recammaster")


def test_vista4d_and_a_folder(tmp_path):
    camera = our_path()
    np.savez(tmp_path / "a.npz", cam_c2w=camera.c2w.numpy(), intrinsics=camera.intrinsics.numpy())
    assert read_camera(tmp_path / "a.npz").size == SIZE
    assert_same(read_camera(tmp_path / "a.npz"), camera)
    assert_same(read_camera(write("colmap", tmp_path).parent), camera)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.chan", "1 0 0 0 0 0 0\n\n2 0 x 0 0 0 0", "line 3 has 'x'"),
        ("a.chan", "1 0 0 0 0 0 0\n2 0 0 0 0 0", "line 2 has 6 values"),
        ("a.chan", "1 0,5 0,1 0 0,2 0 0", "line 1 .*point, not a comma"),
        ("a.chan", "1 0 0 0 0 0 0\n2 0 nan 0 0 0 0", "line 2 has 'nan'"),
        ("a.chan", "1 0 0 0 0 0 0\n1 0 0 0 0 0 0", "line 2 repeats"),
        ("a.chan", "# nothing", "no poses"),
        ("a.txt", "1 0 0 0 10 20 30 50", "line 1 has no unit quaternion"),
        ("images.txt", "1 1 0 0 0 0 0 0 1 a.jpg", "cameras.txt is not beside it"),
        ("a.json", '{\n"frames": [,]}', "line 2 is not valid JSON"),
        ("a.json", '{"frames": [{}]}', "has no 'transform_matrix'"),
        ("a.gltf", '{"asset": {"version": "2.0"}}', "no camera"),
        ("a.fbx", "", "its type is not one of"),
        ("a.npy", "text", "not a plain array"),
    ],
)
def test_anything_else_names_the_file_the_line_and_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(ValueError, match=f"{name} cannot be read.*{message}"):
        read_camera(tmp_path / name)


@settings(REUSING_A_FOLDER, max_examples=300)
@given(
    st.sampled_from([*KINDS, "glb", "poses.npy"]),
    st.lists(st.tuples(st.floats(0, 1), st.binary(max_size=3), st.integers(0, 9)), max_size=3),
)
def test_a_damaged_file_gives_a_camera_or_a_message_and_never_a_crash(tmp_path_factory, kind, damage):
    folder = tmp_path_factory.mktemp("fuzz")
    path = write(kind, folder) if kind in KINDS else save_camera(our_path(), folder / "a", kind, 24)
    file = path / "poses.npy" if path.is_dir() else path
    content = file.read_bytes()
    for place, inserted, removed in damage:
        at = int(place * len(content))
        content = content[:at] + inserted + content[at + removed :]
    file.write_bytes(content)
    with contextlib.suppress(ValueError) if damage else contextlib.nullcontext():
        assert read_camera(path).c2w.isfinite().all()


def test_the_3d_viewers_camera():
    view = {"position": {"x": 5, "y": 0, "z": 0}, "target": {"x": 0, "y": 0, "z": 0}, "zoom": 2, "fov": 90}
    turned = view | {"quaternion": {"x": 0, "y": 0.5**0.5, "z": 0, "w": 0.5**0.5}}
    camera = from_viewer([view, turned])[0].camera
    torch.testing.assert_close(camera.c2w[0], camera.c2w[1], atol=1e-5, rtol=0)
    assert camera.c2w[0, :3, 2].tolist() == pytest.approx([-1, 0, 0], abs=1e-5)
    assert camera.intrinsics[0, 1] == pytest.approx(camera.size[1])
    from_above = from_viewer(view | {"position": {"x": 0, "y": 5, "z": 0}})[0].camera
    assert from_above.c2w[0, :3, :3].T.tolist() == [[1, 0, 0], [0, 0, -1], [0, 1, 0]]
