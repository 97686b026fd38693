"""The manual says what the code does."""

import re

import pytest
import torch

from support import manual
from support.jobs import PoolingCodec
from tools.environment import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
CITATION = re.compile(r"`([\w/]+\.py)`(?:: ((?:`[\w.]+`(?:, )?)+))?")  # `path.py`, or `path.py`: `name`, `Class.name`
FOLDERS = ("wiw_core", "nodes", "tools", "tests", "benchmarks")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_file_and_name_that_a_page_cites_exists(page):
    sources = [*ROOT.glob("*.py"), *(file for folder in FOLDERS for file in (ROOT / folder).rglob("*.py"))]
    for path, names in CITATION.findall(page.read_text(encoding="utf-8")):
        code = "".join(file.read_text(encoding="utf-8") for file in sources if file.as_posix().endswith(f"/{path}"))
        assert code, path
        for name in re.findall(r"\w+", names):
            assert re.search(rf"^\s*(def|class) {name}\b|^{name} = ", code, re.M), (path, name)


def test_the_scripting_examples_run_and_all_three_ways_give_the_same_frames(tmp_path, monkeypatch, capsys):
    page, shown, codec = (ROOT / "docs" / "scripting.md").read_text(encoding="utf-8"), [], PoolingCodec()
    vae = {
        "vae": torch.nn.Linear(2, 2),
        "new_encoder": lambda _: codec.encoder(),
        "new_decoder": lambda _: codec.decoder(),
    }
    shot = manual.run_examples(page, tmp_path, monkeypatch, show=shown.append, **vae, **manual.footage())["shot"]
    whole_job, rolled_out, stepped = torch.cat(shown).split([len(shot.camera), *[len(shot.working)] * 2])
    assert torch.equal(whole_job, rolled_out[list(shot.delivered)]) and torch.equal(rolled_out, stepped)
    assert "Peak" in capsys.readouterr().out and "plan_history" in manual.table_names(page)
