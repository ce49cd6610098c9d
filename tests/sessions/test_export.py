import csv
from contextlib import closing
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from steertui.engine.requests import RewindRequest
from steertui.sessions import reader
from steertui.sessions.export import markdown
from tests.support import Chat, ask, records, rewrite

NASTY = ["=cmd()", "<script>alert(1)</script>", "\n````\n# title ![x](http://a/b)", "\x1b[2J", " @SUM(A1)", "-1+1"]


@pytest.fixture
def exported(model, cli, tmp_path):
    with closing(Chat(model)) as chat:
        chat.write(ask("".join(NASTY), at={2: {"a": 1.5}}, max_tokens=len(NASTY), system=NASTY[1]))
        path = chat.path
    lines = records(path)
    for line in lines:
        if line["type"] == "token":
            line["texts"] = [NASTY[line["index"]]] * 3
    rewrite(path, lines)

    def export(suffix):
        assert cli("replay", path, "--export", tmp_path / f"out.{suffix}").status == 0
        text = (tmp_path / f"out.{suffix}").read_text(encoding="utf-8-sig")
        assert "\x1b" not in text
        return text

    return export


def test_markdown_keeps_every_prompt_and_reply_inside_a_code_block(exported):
    tokens = MarkdownIt().parse(exported("md"))
    assert [it.content for it in tokens if it.type == "fence"][1:] == ["".join(NASTY).replace("\x1b", "␛") + "\n"] * 4


def test_the_page_has_all_lanes_and_tints_and_no_markup_from_the_text(exported):
    tags, text = [], []
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, attrs: tags.append((tag, dict(attrs))), text.append
    parser.feed(exported("html"))
    own = {"html", "meta", "title", "style", "h1", "h2", "h3", "p", "div", "section", "span"}
    assert {tag for tag, _ in tags} == own | {"pre", "code"}
    assert [attrs["title"] for tag, attrs in tags if tag == "span"] == [
        "a +1.5",
        "a random direction, as hard as the steered lane",
    ]
    assert "".join(text).count("=cmd()<script>alert(1)</script>") == 4
    assert "".join(text).count("# title ![x](http://a/b)␛[2J @SUM(A1)-1+1") == 4


def test_headings_count_replies_from_1(model):
    with closing(Chat(model)) as chat:
        chat.write(ask(max_tokens=3))
        chat.write(ask(parent=0, max_tokens=3))
        chat.write(RewindRequest(1, 2))
        lines = markdown(reader.read(chat.path).transcript).splitlines()
    headings = [line for line in lines if line.startswith("## Reply")]
    assert headings == ["## Reply 1", "## Reply 2, after reply 1", "## Reply 3: a branch of reply 2 from token 2"]


def test_the_csv_has_a_row_per_token_and_no_formula(exported):
    rows = list(csv.DictReader(exported("csv").splitlines(keepends=True)))
    assert [row["lane"] for row in rows] == ["steered"] * 6 + ["control"] * 6 + ["plain"] * 6
    assert [float(row["strength_a"]) for row in rows] == [0, 0, 1.5, 1.5, 1.5, 1.5] * 2 + [0] * 6
    assert rows[0]["text"] == "'=cmd()"
    assert not any(row[it].lstrip().startswith(tuple("=+-@")) for row in rows for it in ("text", "message"))


def test_the_log_is_one_file_that_verifies_in_another_data_folder(cli, folder, concept_file, monkeypatch, tmp_path):
    cli("generate", "Hi", "--model", folder, "--direction", f"m={concept_file}", "--at", "2:m=9", "--max-tokens", 6)
    assert cli("replay", "last", "--export", "sent.jsonl").status == 0
    assert "exists" in cli("replay", "demo", "--export", "sent.jsonl").err
    concept_file.unlink()
    monkeypatch.setenv("STEERTUI_HOME", str(tmp_path / "colleague"))
    assert cli("replay", "sent.jsonl", "--verify").out == "Verified: all 18 tokens match, in every lane of 1 reply.\n"
