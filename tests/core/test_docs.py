"""The reference pages' examples run, and their tables miss nothing."""

import doctest
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest

from stream_recs import ItemEvent, Recommender
from stream_recs.ingest.kinds import KINDS
from stream_recs.serving.pages import ListName
from stream_recs.settings import SHAPING, Metric, Model, Settings
from stream_recs.store.server import throwaway_server

DOCS = Path(__file__).parents[2] / "docs"


def read(page):
    return (DOCS / page).read_text(encoding="utf-8")


def examples(page, language):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", read(page), re.DOTALL | re.MULTILINE))


def events(page):
    return list(map(json.loads, examples(page, "json").splitlines()))


def named_in_tables(text):
    return {name for cell in re.findall(r"^\| (.*?) \|", text, re.MULTILINE) for name in re.findall("`(.*?)`", cell)}


def test_the_example_events_are_accepted(recs):
    assert recs.learn(events("events.md")).accepted == 9
    assert [(touch.item, touch.title) for touch in recs.history("u1")] == [("a7", "Burr Grinder")]


@pytest.mark.parametrize(
    "page", ["experiments.md", "frames.md", "lookups.md", "outcomes.md", "pages.md", "settings.md"]
)
def test_the_python_examples(page):
    session = doctest.DocTestParser().get_doctest(examples(page, "pycon"), {"events": events(page)}, page, page, 0)
    failed, attempted = doctest.DocTestRunner().run(session)
    assert attempted > failed == 0


@pytest.mark.parametrize("page", ["lookups.md", "pages.md"])
def test_the_shell_examples(need, page):
    need(shutil.which("redis-cli"), "redis-cli")
    commands = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", examples(page, "console"), re.MULTILINE)
    assert commands
    with throwaway_server() as url, Recommender(url) as recs:
        recs.learn(events(page))
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        for command, expected in commands:
            here = command.replace("redis-cli", f"redis-cli -u {url.replace('//:', '//default:')}")
            printed = subprocess.check_output(here, shell=True, env={"PATH": path, "STREAM_RECS_REDIS_URL": url})
            assert doctest.OutputChecker().check_output(expected, printed.decode(), doctest.ELLIPSIS), printed


def test_every_setting_is_listed_with_its_default():
    listed = dict(re.findall(r"^\| `(\w+)` \| (?:`(.*?)` )?\|", read("settings.md"), re.MULTILINE))
    defaults = {name: field.default for name, field in Settings.model_fields.items()}
    assert listed == {name: "" if value in (None, {}) else str(value) for name, value in defaults.items()}
    saved = read("settings.md").partition("## Saved at the first write")[2].partition("\n## ")[0]
    assert named_in_tables(saved) == set(SHAPING)


def test_every_field_kind_model_and_metric_is_listed():
    assert named_in_tables(read("events.md")) >= {*ItemEvent.model_fields, *KINDS}
    assert named_in_tables(read("lookups.md")) >= {*get_args(Model), *get_args(Metric)}
    assert named_in_tables(read("pages.md")) >= set(get_args(ListName))


def test_the_readmes_python_example():
    failed, attempted = doctest.testfile(str(DOCS.parent / "README.md"), module_relative=False, encoding="utf-8")
    assert attempted > failed == 0


def test_every_test_that_the_guarantees_cite_exists():
    sources = "".join(path.read_text(encoding="utf-8") for path in Path(__file__).parents[1].rglob("test_*.py"))
    cited = set(re.findall(r"`(test_\w+)`", read("guarantees.md")))
    assert cited
    assert cited <= set(re.findall(r"^def (test_\w+)", sources, re.MULTILINE))


def headings(page):
    """As GitHub spells them in a link."""
    found = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in found}


def test_every_link_leads_somewhere_and_the_readme_lists_every_page():
    readme, broken, listed = DOCS.parent / "README.md", [], set()
    for page in (readme, DOCS.parent / "CHANGELOG.md", *DOCS.glob("*.md")):
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in headings(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
            if page == readme:
                listed.add(target)
    assert broken == []
    assert set(DOCS.glob("*.md")) - listed == set()
