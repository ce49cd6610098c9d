import re
import shlex
from pathlib import Path

import pytest

from steertui.cli import config_file
from steertui.cli.main import app
from steertui.concepts.concept_reader import read_concept
from steertui.evaluate.goal import read_goal
from steertui.ui import keys
from steertui.ui.keymap import Keymap

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("experiments/**/README.md")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def test_every_command_parses_and_its_files_are_there():
    lines = [line for page in PAGES for block in blocks(page, "sh") for line in block.replace("\\\n", "").splitlines()]
    commands = [shlex.split(line, comments=True) for line in lines]
    assert len(commands) > 30
    for program, *words in commands:
        if program == "steertui":
            app.parse_args(words, exit_on_error=False)
            assert all((ROOT / word).exists() for word in words if word.startswith(("docs/", "experiments/")))
        elif program == "make":
            assert re.search(rf"(?m)^[\w ]*\b{words[0]}\b[\w ]*:", (ROOT / "Makefile").read_text())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists()
        if heading:
            titles = re.findall(r"(?m)^#+ (.*)", path.read_text("utf-8"))
            assert heading in [re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in titles]


def test_the_keys_are_those_of_the_app():
    listed = re.findall(r"(?m)^\| (`.*`) \| (.*) \| `(\w+)` \|$", (ROOT / "docs/keys.md").read_text("utf-8"))
    commands = [it for group in keys.GROUPS.values() for it in group]
    assert listed == [(" ".join(f"`{key}`" for key in Keymap().keys_of(it.name)), it.title, it.name) for it in commands]


def test_the_example_files_are_read(home):
    (home / "concepts").mkdir(parents=True)
    (home / "config.yaml").write_text(blocks(ROOT / "docs/files.md", "yaml")[0])
    assert Keymap(config_file.read().keys).keys_of("raise") == ["→", "]"]
    (home / "concepts/spooky.yaml").write_bytes(read_concept(ROOT / "docs/example/spooky.csv")[1])
    assert len(read_goal(ROOT / "docs/example/goal.yaml").concept.pairs) == 20
