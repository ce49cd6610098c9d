import shutil

import pytest
import torch

from steertui.common import paths
from steertui.model.backends.fused import matrix_cache
from steertui.model.loading.load import load
from steertui.model.setup import LoadOptions
from tests.support import logits_of


def start(folder, stock=False):
    return logits_of(load(LoadOptions(str(folder), "cpu", quantize="int4", force_transformers=stock)))


def kept():
    return {path: path.stat().st_mtime_ns for path in sorted(paths.cache().rglob("*.safetensors"))}


@pytest.fixture(autouse=True)
def any_disk(monkeypatch):
    monkeypatch.setattr(matrix_cache, "_ROOM_TO_LEAVE", 0)


@pytest.mark.parametrize("stock", [False, True])
def test_a_second_start_quantizes_nothing_and_gives_the_same_bits(folder, stock):
    first, files = start(folder, stock), kept()
    assert torch.equal(start(folder, stock), first)
    assert files and kept() == files


def test_a_file_that_was_cut_short_is_made_again(folder):
    first, (path, *_) = start(folder), kept()
    whole = path.read_bytes()
    path.write_bytes(whole[:-10])
    assert torch.equal(start(folder), first) and path.read_bytes() == whole


def test_new_weights_in_the_same_folder_replace_the_old_ones(folder, folder_of, tmp_path):
    start(copy := shutil.copytree(folder, tmp_path / "copy"))
    old = kept()
    shutil.copy(folder_of(seed=1) / "model.safetensors", copy)
    changed = start(copy)
    assert len(kept()) == len(old) and not kept().keys() & old.keys()
    assert torch.equal(changed, start(folder_of(seed=1)))


def test_a_nearly_full_disk_is_left_alone(folder, monkeypatch):
    monkeypatch.setattr(matrix_cache, "_ROOM_TO_LEAVE", 1e18)
    assert start(folder).isfinite().all() and not kept()
