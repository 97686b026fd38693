import io
import json
import random
from fractions import Fraction

import numpy as np
import pytest
import torch
from PIL import Image

from support.figures import SIZE, filmed, ply_bytes, write_smplx_frame, write_smplx_model
from tools.sample.rig import figure_glb, robot_rig
from wiw_core import Scene
from wiw_core.body.fit import fit_avatar
from wiw_core.body.formats import read_body, read_gaussians
from wiw_core.body.gaussians import Gaussians
from wiw_core.body.skin import interpolate, texels
from wiw_core.camera.poses import from_rotvec, transform
from wiw_core.media.playback import Playback
from wiw_core.scene import sample

RIG = robot_rig(range(12), detail=0.5)


def edited(glb, change, extra=b""):
    length = int.from_bytes(glb[12:16], "little")
    document, binary = json.loads(glb[20 : 20 + length]), glb[28 + length :]
    change(document, len(binary))
    text = json.dumps(document).encode()
    chunks = ((b"JSON", text + b" " * (-len(text) % 4)), (b"BIN\0", binary + extra))
    body = b"".join(len(content).to_bytes(4, "little") + kind + content for kind, content in chunks)
    return glb[:8] + (12 + len(body)).to_bytes(4, "little") + body


def read(tmp_path, glb, scene=None, **options):
    (path := tmp_path / "моя фигура.glb").write_bytes(glb)
    return read_body(path, scene or filmed(), **options)


def test_a_skinned_figure_is_posed_at_the_clips_times_in_its_world_or_its_camera(tmp_path):
    scene, glb = filmed(), figure_glb(RIG, 24, filmed().camera)
    world, seen = read(tmp_path, glb, use_camera=False), read(tmp_path, glb)
    assert world.camera is None and world.people[0].skin is None
    torch.testing.assert_close(world.people[0].vertices, RIG.vertices(), atol=1e-4, rtol=0)
    torch.testing.assert_close(transform(scene.camera.c2w, seen.people[0].vertices), RIG.vertices(), atol=1e-4, rtol=0)
    torch.testing.assert_close(seen.camera.resized(SIZE).intrinsics, scene.camera.intrinsics, atol=0.1, rtol=0)
    halved = read(
        tmp_path, glb, Scene(scene.frames, scene.depth, scene.camera, Playback(Fraction(8))), use_camera=False
    )
    torch.testing.assert_close(halved.people[0].vertices[:4], RIG.vertices()[::3], atol=1e-4, rtol=0)


def test_a_texture_reaches_the_skin(tmp_path):
    rest, png = RIG.vertices()[0], io.BytesIO()
    uv = ((rest - rest.amin(0)) / (rest.amax(0) - rest.amin(0)))[:, :2] * 0.9 + 0.05
    ramp = np.stack(np.broadcast_arrays(np.arange(256), np.arange(256)[:, None], 70), -1).astype(np.uint8)
    Image.fromarray(ramp).save(png, "PNG")
    person = read(tmp_path, figure_glb(RIG, 24, texture=(uv.numpy() + 2, png.getvalue()))).people[0]
    face, weights = texels(person.skin.levels)
    torch.testing.assert_close(
        person.skin.colours[:, :2], interpolate(uv, person.faces[face], weights), atol=0.005, rtol=0
    )


def test_a_sparse_shape_key_moves_its_vertices(tmp_path):
    def change(document, end):
        count = len(document["accessors"])
        document["bufferViews"] += [
            {"buffer": 0, "byteOffset": end + at, "byteLength": size} for at, size in ((0, 4), (4, 12))
        ]
        parts = {"indices": {"bufferView": count, "componentType": 5125}, "values": {"bufferView": count + 1}}
        document["accessors"].append(
            {"componentType": 5126, "count": len(RIG.points), "type": "VEC3", "sparse": {"count": 1, **parts}}
        )
        document["meshes"][0] |= {"weights": [0.5]}
        document["meshes"][0]["primitives"][0]["targets"] = [{"POSITION": count}]

    extra = np.uint32(7).tobytes() + np.float32([0, 1, 0]).tobytes()
    moved = read(tmp_path, edited(figure_glb(RIG, 24), change, extra)).people[0].vertices[0] - RIG.vertices()[0]
    assert (moved.norm(dim=1) > 1e-3).nonzero().tolist() == [[7]] and moved[7].tolist() == pytest.approx(
        [0, -0.5, 0], abs=1e-4
    )


def test_the_sample_body_lies_on_the_sample_robot():
    scene = sample.sample_scene()
    person = fit_avatar(read_body(sample.BODY, scene), scene).people[0]
    assert (person.vertices - robot_rig(range(len(scene))).vertices()).norm(dim=-1).max() < 0.02


def test_smplx_frames_are_posed_as_lhm_means_them(tmp_path):
    rest, joint = write_smplx_model(model := tmp_path / "SMPLX_NEUTRAL.npz")
    folder = tmp_path / "clip" / "smplx_params"
    bend = [[0, 0, 0.5]] + [[0.0] * 3] * 20
    for number in (1, 2, 4):
        write_smplx_frame(folder / f"{number:05}.json", betas=[2.0] + [0] * 9, body_pose=bend)
    write_smplx_frame(folder / "00005.json", trans=[0, 0, 0])
    bodies = read_body(folder.parent, filmed(), model)
    bent = torch.where(
        rest[:, 1:2] > 0.3, (rest - joint) @ from_rotvec(torch.tensor(bend[:1]))[0].float().T + joint, rest
    )
    expected = 1.2 * bent * torch.tensor([1, -1, -1]) + torch.tensor([0.1, 0.3, 4])
    person = bodies.people[0]
    torch.testing.assert_close(person.vertices[2], expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(person.rest, 1.2 * rest, atol=1e-4, rtol=0)
    assert person.present.tolist() == [True] * 4 + [False] and bodies.camera.size == SIZE
    assert bodies.camera.intrinsics[0].tolist() == pytest.approx([300, 300, 160, 90])
    with pytest.raises(ValueError, match=r"Put SMPLX_NEUTRAL\.npz in models/smplx"):
        read_body(folder, filmed())


def test_a_pickled_model_is_never_opened(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "opened").touch, ()

    write_smplx_frame(tmp_path / "poses" / "00001.json")
    np.savez(model := tmp_path / "model.npz", v_template=np.array(Trap(), object))
    with pytest.raises(ValueError, match=r"model\.npz is not an SMPL-X model"):
        read_body(tmp_path / "poses", filmed(), model)
    assert not (tmp_path / "opened").exists()


def some_gaussians():
    axes = from_rotvec(torch.randn(40, 3)).float() * (0.01 + torch.rand(40, 1, 3))
    return Gaussians(torch.randn(40, 3), axes, 0.05 + 0.9 * torch.rand(40, 4))


@pytest.mark.parametrize(("order", "extra"), [("<", b""), (">", b"\n")])
def test_gaussians_come_back_from_their_file(tmp_path, order, extra):
    (path := tmp_path / "a.ply").write_bytes(ply_bytes(gaussians := some_gaussians(), order, extra))
    torch.testing.assert_close(read_gaussians(path), gaussians, atol=1e-5, rtol=0)
    path.write_bytes(ply_bytes(gaussians)[:-5])
    with pytest.raises(ValueError, match="cut short"):
        read_gaussians(path)


@pytest.mark.parametrize("kind", ["glb", "ply", "json"])
def test_a_damaged_file_is_read_or_refused_by_name(tmp_path, kind):
    write_smplx_model(model := tmp_path / "model.npz")
    write_smplx_frame(path := tmp_path / "00001.json")
    small = robot_rig([0, 1], detail=0.1)
    small = small._replace(joints=small.joints % 2, poses=small.poses[:, :2])
    content = {
        "glb": figure_glb(small, 24, filmed().camera[:2]),
        "ply": ply_bytes(some_gaussians()),
        "json": path.read_bytes(),
    }[kind]
    text, choose, outcomes = content.find(b"BIN\0" if kind == "glb" else b"end_header"), random.Random(1), set()
    for _ in range(150):
        damaged = bytearray(content)
        for _ in range(choose.randint(1, 2)):
            damaged[choose.randrange(choose.choice([text % len(content), len(content)]))] = choose.choice(
                b'0123456789-e. "[\xff\x7f'
            )
        (path := path.with_suffix(f".{kind}")).write_bytes(damaged)
        with np.errstate(all="ignore"):
            try:
                found = (
                    read_gaussians(path).centres
                    if kind == "ply"
                    else read_body(path, filmed(), model).people[0].vertices
                )
                outcomes.add(bool(found.isfinite().all()))
            except ValueError as error:
                outcomes.add(path.name in str(error) and "refused")
    assert outcomes == {True, "refused"}
