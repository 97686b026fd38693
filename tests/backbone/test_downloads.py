"""Downloads from a mock of the hub on loopback."""

import argparse
import shutil
import types

import huggingface_hub
import pytest
from huggingface_hub import constants, file_download, hf_api

from support.hub import fill
from support.progress import Recorder
from tools.headless import session
from tools.rehearsal.hub import BLOCK_BYTES, mock_hub
from tools.rehearsal.weights import path_on_hub
from wiw_core.backbone import downloads
from wiw_core.backbone.catalogue import LINGBOT, VAE
from wiw_core.backbone.checkpoint import open_checkpoint
from wiw_core.backbone.downloads import UnavailableError, discard, download, is_whole, staged_bytes

SMALL = LINGBOT["1.3b"]


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """The client reads its address when it is imported, so it is changed in each place that holds it."""
    with mock_hub(fill(tmp_path / "hub")) as running:
        for name, value in running.environment.items():
            monkeypatch.setenv(name, value)
        template = running.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", running.url)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(hf_api.api, "endpoint", running.url)
        for module in (constants, file_download):
            monkeypatch.setattr(module, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
        assert huggingface_hub.hf_hub_url("a/b", "c").startswith(running.url)
        monkeypatch.setattr(downloads, "RETRY_WAITS", (0, 0))
        yield running


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "my models ü"


def stop_after(size):
    return Recorder(KeyboardInterrupt, after_units=size)


def arrived(hub, folder):
    return (folder / VAE.name).read_bytes() == path_on_hub(hub.root, VAE).read_bytes()


@pytest.mark.parametrize("size", LINGBOT)
def test_a_folder_arrives_without_the_files_that_are_not_needed(hub, folder, size):
    seen, totals = Recorder(), []
    seen.start = totals.append
    download(source := LINGBOT[size], folder, seen)
    assert open_checkpoint(folder / source.name).named_causal_fast and not list(folder.rglob("*.pth"))
    assert min(seen.units) >= 0 and [sum(seen.units)] == totals and not staged_bytes(source, folder)


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_a_stopped_download_is_not_listed_and_goes_on_from_its_byte(hub, folder, honours_ranges):
    with pytest.raises(KeyboardInterrupt):
        download(VAE, folder, stop_after(3 * BLOCK_BYTES))
    assert not list(folder.rglob("*.safetensors")) and (kept := staged_bytes(VAE, folder)) >= 3 * BLOCK_BYTES
    hub.honours_ranges = honours_ranges
    download(VAE, folder)
    assert arrived(hub, folder) and hub.starts == [0, kept * honours_ranges]


def test_finished_shards_are_not_fetched_again(hub, folder):
    with pytest.raises(KeyboardInterrupt):
        download(SMALL, folder, stop_after(1 + next(iter(shards(hub))).stat().st_size))
    assert not (folder / SMALL.name).exists()
    hub.requests.clear()
    download(SMALL, folder)
    assert is_whole(folder / SMALL.name) and not any("00001-of" in path for path in hub.requests)


def shards(hub):
    return sorted(path_on_hub(hub.root, SMALL).glob("model-*"))


def test_a_connection_that_keeps_dropping_is_picked_up(hub, folder):
    dropped = set()

    def drop_once(block, offset):
        if offset not in dropped:
            dropped.add(offset)
            raise ConnectionError
        return block

    hub.on_block = drop_once
    download(VAE, folder)
    assert arrived(hub, folder) and len(dropped) > 8


def test_a_dead_connection_says_so_and_keeps_what_came(hub, folder):
    def die(block, offset):
        if offset:
            raise ConnectionError
        return block

    hub.on_block = die
    with pytest.raises(UnavailableError, match=r"connection failed.*is kept"):
        download(VAE, folder)
    assert staged_bytes(VAE, folder) == BLOCK_BYTES
    discard(VAE, folder)
    assert not staged_bytes(VAE, folder)


def test_damaged_bytes_never_become_a_model(hub, folder):
    hub.on_block = lambda block, offset: block[::-1] if offset == BLOCK_BYTES else block
    with pytest.raises(UnavailableError, match="damaged"):
        download(VAE, folder)
    assert not (folder / VAE.name).exists() and not staged_bytes(VAE, folder)


def test_a_file_that_the_hub_replaced_starts_again(hub, folder):
    with pytest.raises(KeyboardInterrupt):
        download(VAE, folder, stop_after(1))
    (file := path_on_hub(hub.root, VAE)).write_bytes(file.read_bytes()[::-1])
    download(VAE, folder)
    assert arrived(hub, folder)


def test_a_full_disk_is_refused_before_any_byte(hub, folder, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: types.SimpleNamespace(free=1000))
    with pytest.raises(UnavailableError, match=r"needs .* GB, and .* free"):
        download(VAE, folder)
    assert not hub.sent_bytes


def test_a_missing_repository_is_named(hub, folder):
    shutil.rmtree(hub.root / SMALL.repository)
    with pytest.raises(UnavailableError, match=f"{SMALL.repository}.*404"):
        download(SMALL, folder)


def test_two_downloads_do_not_write_one_file(hub, folder):
    class Second(Recorder):
        def check(self):
            super().check()
            with pytest.raises(UnavailableError, match="Another program"):
                download(VAE, folder)

    download(VAE, folder, second := Second())
    assert second.checks
    assert arrived(hub, folder)


def test_the_command_states_the_terms_and_finishes_a_folder_fetched_by_hand(hub, folder, capsys):
    target = shutil.copytree(path_on_hub(hub.root, SMALL), folder / SMALL.folder / SMALL.name)
    (target / shards(hub)[1].name).write_bytes(b"cut short")
    schemas = {"WiWLoadModel": {"input": {"required": {"model_name": [[SMALL.name]]}}}}
    server = types.SimpleNamespace(base=folder, request=lambda route: schemas)
    graph = {"1": {"class_type": "WiWLoadModel", "inputs": {"model_name": SMALL.name}}}
    session.fetch_missing(graph, server, argparse.Namespace(models=folder, model=None))
    assert "6.8 GB, CC BY-NC-SA" in capsys.readouterr().out and is_whole(target)
    assert {path.rpartition("/")[2] for path in hub.requests if path.endswith("tensors")} == {shards(hub)[1].name}
