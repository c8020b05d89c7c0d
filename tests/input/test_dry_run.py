"""`inspect` shows what `load` would learn."""

import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from stream_recs.cli import main
from stream_recs.ingest import dry_run

T = 1601868660
LOG = f"""Customer,SKU,Event,Stars,Time,Browser
ann,kettle,Add to cart,,{T + 60},x
ann,kettle,rate,4.5,{T},x
bob,mug,page,,{T},x
,mug,view,,{T},x
bob,mug,view,,yesterday,x
,cup,view,,{T},x
bob,cup,view,,{T},x
"""
NO_PAGES = ("--kind-aliases", '{"page": null}')


@pytest.fixture
def run(tmp_path, monkeypatch):
    """`run(text, *flags)` inspects the text as the file `log`."""
    monkeypatch.chdir(tmp_path)

    def run(text, *flags, command="inspect", exit_code=0):
        Path("log").write_text(text, encoding="utf-8")
        result = CliRunner().invoke(main, [command, "log", *flags], catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return json.loads(result.stdout) if "--json" in flags else result.output

    return run


def test_it_shows_how_a_table_is_read(run):
    found = run(LOG, "--json", *NO_PAGES)
    assert found["columns"] == {"user": "Customer", "item": "SKU", "kind": "Event", "rating": "Stars", "ts": "Time"}
    assert found["ignored_fields"] == ["Browser"]
    assert (found["accepted"], found["skipped"], found["rejected"]) == (3, 1, 3)
    assert found["kinds"] == {"cart": 1, "rating": 1, "view": 1}
    assert (found["earliest"], found["latest"]) == ("2020-10-05T03:31:00Z", "2020-10-05T03:32:00Z")
    assert found["samples"][:2] == [
        {"kind": "cart", "user": "ann", "item": "kettle", "ts": found["latest"]},
        {"kind": "rating", "user": "ann", "item": "kettle", "rating": 4.5, "ts": found["earliest"]},
    ]
    assert [(each["count"], each["origin"], each["reason"][:8]) for each in found["rejects"]] == [
        (2, "log line 5", "user: re"),
        (1, "log line 6", "ts: must"),
    ]


def test_load_learns_what_its_dry_run_shows(run, redis_url, namespace, open_recs):
    redis = ("--redis-url", redis_url, "--namespace", namespace)
    assert run(LOG, "--dry-run", *NO_PAGES, *redis, command="load") == run(LOG, *NO_PAGES)
    recs = open_recs(redis_url=redis_url, namespace=namespace)
    assert not recs.store.redis.keys(f"*{namespace}*")
    CliRunner().invoke(main, ["load", "log", *NO_PAGES, *redis])
    assert (recs.stats().events, recs.stats().rejected) == (3, 3)


def test_it_fails_if_load_would(run):
    assert "`load` would fail" in run("user,item\nann,a\n" + ",b\n" * 3, exit_code=1)


def test_a_refused_file_still_shows_its_rows(run):
    found = run("user,item,rating\na,x,9\nb,x,10\nc,x,3\n", "--json", exit_code=1)
    assert "--rating-max 10" in found["refusal"]
    assert found["columns"] == {"user": "user", "item": "item", "rating": "rating"}
    assert (found["accepted"], [each["count"] for each in found["rejects"]]) == (1, [2])


def test_the_other_files_are_shown_after_a_refused_one(run):
    printed = run("who,what\na,b\n", "absent", exit_code=1)
    assert re.match(r"log\n +Refused +found no user or item among the columns 'who', 'what'", printed)
    assert re.search(r"\nabsent\n +Refused +No such file", printed)


def test_json_lines_go_through_the_mapping(run):
    order = {"type": "track", "event": "Order Completed", "userId": "ann", "timestamp": "2020-10-05T03:31:00Z"}
    order["properties"] = {
        "coupon": "x",
        "products": [{"product_id": "a", "price": 2, "quantity": 3}, {"product_id": "b"}],
    }
    found = run(json.dumps(order) + '\n{"type": "page", "userId": "ann"}\n', "--json", "--mapping", "segment")
    assert (found["kinds"], found["skipped"]) == ({"purchase": 2}, 1)
    assert found["samples"][0]["value"] == 6
    assert found["ignored_fields"] == ["properties.coupon"]


def test_a_catalogues_samples_have_readable_times(run):
    (sample,) = run("item,tags,expires\na,x|y,9999-12-31\n", "--json")["samples"]
    assert (sample["kind"], sample["tags"], sample["expires"]) == ("item", ["x", "y"], "9999-12-31T00:00:00Z")


def test_an_outsized_id_is_found_among_more_ids_than_are_kept(run, monkeypatch):
    monkeypatch.setattr(dry_run, "MAX_IDS", 100)
    log = "user,item\n" + "".join(f"{k if k % 4 else 'bot'},{k}\n" for k in range(6000))
    assert run(log, "--json")["outsized"] == [{"field": "user", "id": "bot", "share": 0.25}]
    assert run(log).count("the user 'bot' owns 25%") == 1


def test_reasons_and_ignored_fields_are_bounded(run):
    events = [{"user": "u", "item": "i", "kind": f"odd{k}" if k else "view", f"extra{k}": 1} for k in range(300)]
    found = run("\n".join(map(json.dumps, events)), "--json", exit_code=1)
    assert len(found["ignored_fields"]) == len(found["rejects"]) - 1 == dry_run.MAX_NAMES
    assert sum(each["count"] for each in found["rejects"]) == found["rejected"] == 299


def test_nothing_in_a_file_can_command_the_terminal(run):
    printed = run("user\x9b,item,x\x1b[2J\n\x1b]0;a\x07,caf\u00e9\u202e,1\n,\x1b[2J,1\n")
    assert printed.replace("\n", "").isprintable()
    assert "café" in printed


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [([], "give a FILE"), (["--kafka", "127.0.0.1:1", "--kind", "view"], "describe files")],
)
def test_flags_that_make_no_sense(arguments, complaint):
    assert complaint in CliRunner().invoke(main, ["inspect", *arguments]).stderr


def test_the_manuals_example(run):
    page = (Path(__file__).parents[2] / "docs" / "dry-run.md").read_text(encoding="utf-8")
    log, printed = re.search(r"\$ cat log\n(.*?)\$ stream-recs inspect log\n(.*?)```", page, re.DOTALL).groups()
    assert run(log) == printed
