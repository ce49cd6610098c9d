"""What an earlier release stored still opens. The shipped recordings are in session format 1."""

import hashlib
import json
import shutil
from contextlib import closing

import msgspec
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from steertui.directions import store
from steertui.model.setup import Setup
from steertui.sessions import reader, shelf, writer
from tests.support import Chat, ask, records, rewrite


def as_format_1(path):
    header, *lines = records(path)
    for line in (it for it in lines if it["type"] == "reply"):
        del line["reused"], line["setup"]["quantize"], line["setup"]["context"]
    rewrite(path, [header | {"format": 1}, *lines])


@pytest.mark.parametrize("name", ["demo", "moods", "french"])
def test_a_format_1_session_opens_whole_and_keeps_its_records_when_it_goes_on(name):
    writer.folder().mkdir(parents=True)
    path = shutil.copy(shelf.find(name), writer.folder() / "old.jsonl")
    before, session = records(path), reader.read(path)
    assert session.version == 1
    assert sum(len(it.tokens) - it.first for it in session.transcript.replies) == len(records(path, "token"))
    writer.Writer.reopen(path)[0].close()
    assert (reader.read(path).version, records(path)[1:]) == (2, before[1:])


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_format_1_session_verifies_on_the_kernels_that_wrote_it_and_goes_on_with_new_ones(model_of, cli, dtype):
    with closing(Chat(model_of(dtype=dtype, stock=True), a=3)) as chat:
        first, path = chat.write(ask()), chat.path
    as_format_1(path)
    with closing(Chat(model_of(dtype=dtype, quantize="int4"), resume=path, a=3)) as chat:
        chat.write(ask("More.", parent=first.id))
    assert cli("replay", path, "--verify").out == "Verified: all 96 tokens match, in every lane of 2 replies.\n"


def test_directions_and_runs_stay_in_their_folder_and_quantized_ones_get_another():
    old = records(shelf.find("demo"), "reply")[0]["setup"]
    key = hashlib.sha256(repr((old["model"], old["revision"], "float32", old["template"])).encode()).hexdigest()[:12]
    folders = [store.path_for(msgspec.convert(old | it, Setup), "joy").parent.name for it in ({}, {"quantize": "int4"})]
    assert folders == [f"SmolLM2-360M-Instruct-float32-{key}", f"SmolLM2-360M-Instruct-int4-{key}"]


def test_a_format_1_direction_is_used_as_it_is(cli, folder, concept_file):
    command = ("directions", "build", "--model", folder, "--concept", concept_file, "--layer", 1, "--json")
    built = cli(*command).json
    with safe_open(built["path"], "np") as file:
        about = json.loads(file.metadata()["steertui"])
    made = about["provenance"]
    del about["span"], made["origin"], made["setup"]["quantize"], made["setup"]["context"]
    tensors = {name: it.copy() for name, it in load_file(built["path"]).items()}
    save_file(tensors, built["path"], {"format": "1", "steertui": json.dumps(about)})
    assert cli(*command).json == built
    with safe_open(built["path"], "np") as file:
        assert file.metadata()["format"] == "1"
