"""What the command delivers, under which names, and what it refuses to overwrite."""

import os
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tools.headless.graph import nodes_of
from tools.headless.names import Name

SECOND_VIDEO = ("SaveVideo", {"video": ["finish", 0], "filename_prefix": "wiw/world_b"})
TAKE = ("WiWSaveTake", {"take": ["take", 0], "filename_prefix": "wiw/take"})
CAMERA = ("WiWSaveCamera", {"shot": ["scene", 0], "filename_prefix": "wiw/camera"})


def frames(pattern, numbers=(1001, 1002, 1003)):
    return {pattern.format(number) for number in numbers}


def saved_formats(comfy):
    return [node["inputs"]["format"] for node in nodes_of(comfy.jobs[-1][0], "WiWSaveShot")]


@settings(derandomize=True)
@given(
    st.text("ab#1%é [", max_size=5).map(lambda text: f"{text}x"),
    st.sampled_from(["", ".", "_", "-"]),
    st.integers(1, 9),
    st.booleans(),
    st.sampled_from([".exr", ".PNG", ".v2.exr"]),
    st.integers(-(10**5), 10**7),
)
def test_a_pattern_names_frames_as_printf_does(stem, separator, digits, hashes, ending, number):
    name = Name.parse(Path("out", stem + separator + ("#" * digits if hashes else f"%0{digits}d") + ending))
    assert name.frame(number) == Path("out", stem + separator + f"%0{digits}d" % number + ending)
    assert name.stem == stem and Name.parse(name.path) == name


@pytest.mark.parametrize(
    ("arguments", "formats", "files"),
    [
        (["out/take #2.mp4"], [], {"take #2.mp4"}),
        (["out/a.MOV"], ["ProRes"], {"a.MOV"}),
        (["out/a.mov", "--format", "prores4444"], ["ProRes 4444"], {"a.mov"}),
        (["out/a.mov", "--set", "WiWSaveShot.format=ProRes 422 HQ"], ["ProRes 422 HQ"], {"a.mov"}),
        (["out/a.v1.mkv"], ["lossless video"], {"a.v1.mkv"}),
        (["out/a.####.exr"], ["EXR frames"], frames("a.{}.exr")),
        (["out/a_%06d.png"], ["PNG frames"], frames("a_00{}.png")),
        (["out/a.mp4", "--passes"], ["H.264"], {"a.mp4", "a_camera.chan"} | frames("a_passes.{}.exr")),
        (
            ["out/#####.png", "--passes", "sequences"],
            ["PNG frames"],
            {"camera.chan"}.union(*(frames(each + "0{}.exr") for each in ("matte.", "depth.", "stmap.")))
            | frames("0{}.png"),
        ),
    ],
)
def test_out_follows_its_extension(run, comfy, tree, arguments, formats, files):
    said = run("--out", *arguments)
    assert tree().keys() == files and saved_formats(comfy) == formats, said


def test_each_frame_keeps_its_number_and_a_shorter_render_leaves_none_of_the_last(run, comfy, tree, make):
    make("out/a.0007.exr", "out/a.01001.exr", "out/a.v2.1001.exr")
    comfy.frames = range(-1, 1)
    assert "removed the earlier sequence's 1 other" in run("--out", "out/a.####.exr")
    kept = {name: f"out/{name}" for name in ("a.01001.exr", "a.v2.1001.exr")}
    assert tree() == kept | {"a.-001.exr": "world_a.-001.exr", "a.0000.exr": "world_a.0000.exr"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a.avi"], "must be named like"),
        (["a.####.jpg"], "must be named like"),
        (["a"], "must be named like"),
        (["a.exr"], "as in a.####.exr"),
        (["a.mp4", "--format", "exr"], "writes .exr files"),
        (["a.mov", "--format", "prores", "--set", "WiWSaveShot.format=H.264"], "writes .mp4 files"),
        (["a.mov", "--set", "WiWSaveShot.format=DNxHD"], "the choices are"),
        (["clip.mp4/a.mov"], "cannot be written"),
    ],
)
def test_a_format_that_cannot_be_given_is_refused(run, comfy, arguments, message):
    assert message in run("--out", *arguments) and not comfy.jobs


def test_all_that_a_workflow_saves_is_delivered_and_a_draft_gives_what_needs_no_sampler(run, workflow, tree):
    stills = ("SaveImage", {"images": ["take", 0], "filename_prefix": "my stills"})
    poses = ("WiWSaveCamera", CAMERA[1] | {"format": "poses.npy"})
    workflow(b=SECOND_VIDEO, kept=TAKE, camera=CAMERA, poses=poses, stills=stills)
    run("--out", "out/shot.mp4")
    cameras = {"shot_camera.chan": "camera_00001_.chan"} | {
        f"shot_camera_2/{name}": name for name in ("poses.npy", "intrinsics.npy")
    }
    assert tree() == cameras | {
        "shot.mp4": "world_a_00001_.mp4",
        "shot_b.mp4": "world_b_00001_.mp4",
        "shot.take.safetensors": "take_00001_.take.safetensors",
        "shot_my_stills.0001.png": "my stills_00001_.png",
        "shot_my_stills.0002.png": "my stills_00002_.png",
    }
    run("--out", "drafts/shot.mp4", "--draft")
    assert tree("drafts") == cameras | {"shot.mp4": "world_draft_00001_.mp4"}


def test_a_saved_camera_and_that_of_the_passes_get_different_names(run, workflow, tree):
    workflow(camera=CAMERA)
    run("--out", "out/shot.mov", "--passes")
    assert tree()["shot_camera.chan"] == "world_a_camera.chan" and tree()["shot_camera_2.chan"] == "camera_00001_.chan"


def test_a_workflows_own_save_shot_keeps_its_format_if_out_allows(run, workflow, comfy, tree):
    workflow(save=("WiWSaveShot", SECOND_VIDEO[1] | {"format": "ProRes 4444", "passes": "none"}))
    for arguments, format in (([], "ProRes 4444"), (["--out", "a.mov"], "ProRes 4444"), (["--out", "a.mp4"], "H.264")):
        run(*arguments)
        assert saved_formats(comfy) == [format]
    assert tree("output").keys() == {"flow.mov"}


def test_default_names_are_new_and_frames_get_a_folder(run, tree):
    for _ in range(2):
        run("--format", "png")
    assert tree("output").keys() == frames("flow/flow.{}.png") | frames("flow_2/flow_2.{}.png")


@pytest.mark.parametrize(
    ("victim", "arguments"),
    [
        *(("in/a.mp4", [f"--{option}", "in/a.mp4", "--out", "in/a.mp4"]) for option in ("video", "mask", "depth")),
        ("in/a.mp4", ["--set", "LoadVideo.file=in/a.mp4", "--out", "in/../in/a.mp4"]),
        ("in/a.mp4", ["--mask", "in", "--out", "in/a.mp4"]),
        ("in/a_draft.mp4", ["--mask", "in/a_draft.mp4", "--out", "in/a.mp4"]),
        ("in/a.0001.png", ["--mask", "in", "--out", "in/a.####.png"]),
        ("in/a.0001.png", ["--video", "in/a.%04d.png", "--out", "in/a.####.png"]),
        ("in/a.0001.png", ["--video", "in", "--out", "in/b.####.exr"]),
        ("in/a_depth.0001.exr", ["--depth", "in/a_depth.####.exr", "--passes", "sequences", "--out", "in/a.mov"]),
        ("in/a_b.mp4", ["--video", "in/a_b.mp4", "--out", "in/a.mp4"]),
        ("in/a.take.safetensors", ["--set", "WiWLoadTake.file=in/a.take.safetensors", "--out", "in/a.mp4"]),
        ("in/a_camera.chan", ["--set", "WiWLoadTake.file=in/a_camera.chan", "--out", "in/a.mp4"]),
        ("in/a.wav", ["--set", "WiWLoadTake.file=in/a.wav", "--out", "in/a.####.exr"]),
        ("in/theirs.mp4", ["--out", "in/theirs.mp4"]),
        ("in/earlier.take.safetensors", ["--out", "in/earlier.mp4"]),
    ],
)
def test_no_input_is_overwritten(run, workflow, comfy, make, tree, victim, arguments):
    workflow(b=SECOND_VIDEO, kept=TAKE, camera=CAMERA)
    make(victim)
    said = run(*arguments, generate="draft" not in victim)
    assert ("would overwrite" in said or "would be mixed" in said) and not comfy.jobs, said
    assert tree("in") == {Path(victim).name: victim}


@pytest.mark.skipif(os.name == "nt", reason="a symbolic link needs a privilege")
def test_an_input_is_known_through_a_link(run, make, tmp_path):
    make("real/1.png", "real/a.mp4")
    (tmp_path / "masks").mkdir()
    (tmp_path / "masks/1.png").symlink_to(tmp_path / "real/1.png")
    (tmp_path / "other").symlink_to(tmp_path / "real")
    assert "would overwrite" in run("--mask", "masks", "--out", "other/#.png")
    assert "would overwrite" in run("--mask", "real/a.mp4", "--out", "other/a.mp4")


def test_a_result_may_lie_beside_inputs_of_like_names(run, make, tree):
    make("out/a_depth.mp4", "out/a.mp4", "out/a_matte.png")
    given = "--video", "out/a.mp4", "--depth", "out/a_depth.mp4", "--mask", "out/a_matte.png"
    for _ in range(2):
        assert "Wrote out/a.mov" in run(*given, "--passes", "sequences", "--out", "out/a.mov").replace(os.sep, "/")
    assert tree()["a_depth.mp4"] == "out/a_depth.mp4"


def test_nothing_has_its_final_name_until_everything_has_arrived(run, comfy, make, tree, tmp_path):
    make("out/a.mov")
    seen = []
    comfy.hook = lambda event: seen.append({file.name: file.read_text() for file in tmp_path.glob("out/a*")})
    comfy.cut_at = "world_a_camera.chan"
    assert "does not answer" in run("--out", "out/a.mov", "--passes")
    assert len(seen) == 6 and all(each == {"a.mov": "out/a.mov"} for each in (*seen, tree()))
