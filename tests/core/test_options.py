"""A new field of the options' model can be given as text, and is documented, with no other change."""

import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner
from pydantic import BaseModel, Field

from stream_recs import BadInput, Options
from stream_recs.cli import main
from stream_recs.serving.options import encode_options
from stream_recs.serving.text_options import from_text
from stream_recs.web.openapi import query_model


class Range(BaseModel):
    lt: float | None = None
    gt: float | None = None


class Extended(Options):
    share: float = Field(0, le=1)
    names: list[str] | None = None
    caps: dict[str, int] = Field(default_factory=dict)
    price: Range | None = None


def test_numbers_lists_dicts_and_models_are_read_from_text_and_sent_as_given():
    pairs = [("share", "0.5"), ("names", "a"), ("caps", '{"brand": 2}'), ("names", "b"), ("price", '{"lt": 20}')]
    sent = json.loads(encode_options(from_text(Extended, pairs).given()))
    assert sent == {"share": 0.5, "names": ["a", "b"], "caps": {"brand": 2}, "price": {"lt": 20}}


@pytest.mark.parametrize(
    ("pairs", "reason"),
    [
        ([("caps", "{")], "caps: must be JSON"),
        ([("caps", "[]")], "caps: "),
        ([("share", "2")], "share: "),
        ([("share", "0"), ("share", "1")], "share: given twice"),
        ([("colour", "red")], "unknown option 'colour'; there are offset, .*price"),
    ],
)
def test_bad_text_is_refused_with_its_reason(pairs, reason):
    with pytest.raises(BadInput, match=reason):
        from_text(Extended, pairs)


def test_a_query_string_documents_json_as_text():
    properties = query_model(Extended).model_json_schema()["properties"]
    assert properties["caps"]["anyOf"][0] == properties["price"]["anyOf"][0] == {"type": "string"}
    assert properties["share"]["maximum"] == 1


def test_a_bad_flag_is_a_usage_error():
    result = CliRunner().invoke(main, ["trending", "--repeats", "maybe"])
    assert result.exit_code == 2
    assert "unbought" in result.output


def test_the_manual_lists_every_option():
    page = (Path(__file__).parents[2] / "docs" / "lookups.md").read_text(encoding="utf-8")
    section = page.partition("## Options")[2].partition("\n## ")[0]
    names = re.findall(r"`(\w+)`", "".join(re.findall(r"^\| (.*?) \|", section, re.MULTILINE)))
    assert set(names) == set(Options.model_fields)
