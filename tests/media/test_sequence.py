"""Image sequences go by their frame numbers."""

import random

import pytest

from wiw_core.media.sequence import find_sequence, is_pattern, sequences_among


def folder_of(folder, names):
    folder.mkdir(exist_ok=True)
    for name in names:
        (folder / name).touch()
    return folder


def named(form, numbers):
    return [form.format(number) for number in numbers]


ORDERED = {
    "padded": (named("shot_v2.{:04}.exr", range(1001, 1013)), 1001),
    "unpadded": (named("{}.png", range(12)), 0),
    "unpadded after a shot's number": (named("shot_10.{}.png", range(1, 13)), 1),
    "outgrown padding": (named("shot_10.{:02}.png", range(1, 103)), 1),
    "negative": (named("d.{:04}.png", range(-5, 0)), -5),
    "through zero": (named("d.{:04}.png", range(-3, 4)), -3),
    "bare negative": (named("{}.png", range(-12, -1)), -12),
    "negative with no separator": (named("d{:04}.png", range(-3, 4)), -3),
    "negative after a dash": (named("d-{:04}.png", range(-3, 4)), -3),
    "a dash as separator": (named("frame-{:06}.depth.png", range(150, 160)), 150),
    "a number after the frame": (named("f{:03}_16bit.png", range(5)), 0),
    "ComfyUI": (named("ComfyUI_{:05}_.png", range(1, 5)), 1),
    "every tenth": (named("{:05}.jpg", range(0, 50, 10)), 0),
    "milliseconds": (named("{}.png", [0, 33, 67, 100, 133]), 0),
    "seconds since 1970": (named("1305031102.{}.png", [0, "05", 1, 15, 2]), 1),
    "over a whole second": (named("{:.6f}.png", [1305031102.9 + n * 0.033 for n in (0, 1, 2, 4, 5, 6)]), 1),
    "tenths": (named("{:.1f}.png", [n / 10 for n in range(95, 120)]), 1),
    "halves": (named("{}.png", [n / 2 for n in range(25)]), 1),
    "seconds after a take's number": (named("41069021_{:.3f}.png", [99.9 + n / 60 for n in range(20)]), 1),
    "nanoseconds": (named("{}.png", [1403636579763555584 + n * 50000128 for n in (0, 1, 2, 5)]), 1),
    "a number and a time": ([f"{n:04}_{1305031102.9 + n / 30:.3f}.png" for n in range(7, 14)], 7),
    "dates": (named("2024-05-01_12-{}.png", ["00-58.500", "00-59.000", "00-59.500", "01-00.000"]), 1),
    "a render's date": (named("20240501_120000.{:04}.png", range(3, 9)), 3),
    "capitals": (["A1.PNG", "a2.png"], 1),
    "one still": (["depth.png"], 1),
}


@pytest.mark.parametrize("kind", ORDERED)
def test_order(tmp_path, kind):
    names, first = ORDERED[kind]
    found = find_sequence(folder_of(tmp_path, names))
    assert ([file.name for file in found.files], found.first_number) == (names, first)


def test_stray_files_are_left_out(tmp_path):
    names = named("d.{:04}.png", range(1, 4))
    strays = ["Thumbs.db", "._d.0001.png", "preview.jpg", "d.0002 copy.png", "d.0002 (1).png", "notes.txt"]
    (tmp_path / "old.png").mkdir()
    assert [file.name for file in find_sequence(folder_of(tmp_path, names + strays)).files] == names


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (named("d.{:04}.png", [5, 6, 8]), "frame 7 is missing"),
        (named("shot_10.{:04}.png", [1, 2, 6, 8]), "frames 3 to 5, 7 are missing"),
        (named("d{}.png", [1, 3]), "frame 2 is missing"),
        (named("d{}.png", [0, 10, 30]), "frame 20 is missing"),
        (named("d.{:04}.png", [-2, -1, 1]), "frame 0 is missing"),
        (["s_v1.01.png", "s_v1.02.png", "s_v2.01.png", "s_v2.02.png"], "s_v1.##.png, s_v2.##.png"),
        (["s_v1.01.png", "s_v1.02.png", "s_v2.03.png"], "s_v1.##.png, s_v2.##.png"),
        (["s_v1.01.png", "s_v2.02.png"], "s_v1.##.png, s_v2.##.png"),
        (["s_1.1.png", "s_1.2.png", "s_2.1.png", "s_2.2.png"], "s_1.#.png, s_2.#.png"),
        (["01_v1.png", "02_v1.png", "01_v2.png", "02_v2.png"], "##_v1.png, ##_v2.png"),
        (["s_v1.exr", "s_v2.exr"], "s_v1.exr, s_v2.exr"),
        ([f"20240501_12{run}00.{n:04}.png" for run in (10, 20) for n in (1, 2)], "mixes sequences"),
        (["left1.png", "left2.png", "right1.png", "right2.png"], "left#.png, right#.png"),
        (["d1.png", "d2.png", "d3.exr"], "d#.exr, d#.png"),
        (["1.png", "01.png", "2.png"], "01.png and 1.png are the same frame"),
        (["notes.txt"], "has no frames"),
    ],
)
def test_a_message_names_the_cause(tmp_path, names, message):
    with pytest.raises(ValueError, match=message):
        find_sequence(folder_of(tmp_path, names))


@pytest.mark.parametrize("pattern", ["s_v2.####.exr", "s_v2.%04d.exr", "s_v2.#.exr", "s_v2.%d.exr"])
def test_a_pattern_picks_one_version(tmp_path, pattern):
    names = named("s_v2.{:04}.exr", range(-1, 3))
    found = find_sequence(folder_of(tmp_path, names + named("s_v1.{:04}.exr", range(9))) / pattern)
    assert ([file.name for file in found.files], found.first_number) == (names, -1)


def test_each_sequence_in_a_mixed_folder_can_be_chosen(tmp_path):
    first, second = named("s_v1.{:04}.exr", range(-2, 3)), named("s_v2.{:04}.exr", range(3))
    files = sorted(folder_of(tmp_path, [*first, *second, "still.png"]).iterdir())
    assert sequences_among(files) == ["s_v1.####.exr", "s_v2.####.exr", "still.png"]
    found = [[file.name for file in find_sequence(tmp_path / name).files] for name in sequences_among(files)]
    assert found == [first, second, ["still.png"]] and not sequences_among(tmp_path / name for name in first)


def test_ordinary_names_are_not_patterns(tmp_path):
    folder_of(tmp_path, ["a#.png"])
    assert not any(is_pattern(tmp_path / name) for name in ("a#.png", "take#1.png", "my%20dog.png", "b##.mp4"))
    with pytest.raises(ValueError, match="no file matches"):
        find_sequence(tmp_path / "b.##.png")


@pytest.mark.parametrize("seed", range(40))
def test_any_run_is_ordered_and_any_gap_is_named(tmp_path, seed):
    rng = random.Random(seed)
    before = rng.choice(["", "a", "a_", "a-", "sh010_v003.", "4k plate 2.", "é_", "cam_2."])
    form = before + rng.choice(["{}", "{:03}", "{:06}"]) + rng.choice(["", "_", ".depth", "_v2"]) + ".png"
    first = rng.choice([-4, 0, 1, 95, 995])
    names = named(form, range(first, first + rng.randint(6, 15)))
    assert [file.name for file in find_sequence(folder_of(tmp_path, names)).files] == names
    lost = rng.randrange(1, len(names) - 1)
    (tmp_path / names[lost]).unlink()
    with pytest.raises(ValueError, match=f"frame {first + lost} is missing"):
        find_sequence(tmp_path)
