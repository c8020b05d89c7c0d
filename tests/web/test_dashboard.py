"""The dashboard and the API's reference, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from stream_recs.models.signals import families
from stream_recs.store.head import current_head

expect.set_options(timeout=30_000)
MARKUP = '<img src=x onerror="document.title=1">'


@pytest.fixture(autouse=True)
def _nothing_fails_or_comes_from_outside(page):
    troubles = []
    page.on("pageerror", troubles.append)
    page.on("console", lambda line: "Content Security Policy" in line.text and troubles.append(line.text))
    outside = re.compile(r"^(?!http://127\.0\.0\.1:)")
    page.route(outside, lambda route: (troubles.append(route.request.url), route.abort()))
    yield
    assert troubles == []


def sign_in(page, key):
    page.get_by_label("API key").fill(key)
    page.get_by_role("button", name="Open").click()


def look_up(page, user):
    page.get_by_label("User id").fill(user)
    page.get_by_role("button", name="Show").click()


def test_it_asks_for_the_api_key_and_then_shows_the_figures(shop, page):
    page.goto(shop.url)
    sign_in(page, "read-secret")
    expect(page.locator("#key-error")).to_have_text("That is not the API key.")
    expect(page.locator("#letters li")).to_have_count(0)
    sign_in(page, "api-secret")

    learned = shop.recs.blend()["visiting"]
    expect(page.locator("#totals")).to_contain_text("5,000")
    expect(page.locator("#weights .family th")).to_have_text(list(families()))
    assert sorted(page.locator("#weights .signal th").all_text_contents()) == sorted(learned["weights"])
    family = page.locator("#weights tbody", has_text="Has the same users")
    expect(family.locator(".signal").first).to_be_hidden()
    family.get_by_role("button").click()
    expect(family.locator(".signal").first).to_be_visible()
    total = sum(learned["weights"][signal] for signal in family.locator(".signal th").all_text_contents())
    expect(family.locator(".family td").first).to_have_text(f"{total:z.2f}".replace("-", "\N{MINUS SIGN}"))
    expect(page.locator(".tile", has_text="Hit rate")).to_contain_text(f"{learned['hit_rate']:.1%}")
    expect(page.locator(".tile", has_text="Lag")).to_contain_text("1 writer")
    expect(page.locator("#letters li")).to_contain_text(["item: required"])


def test_a_click_in_the_explorer_changes_the_list_and_writes_nothing(shop, page):
    page.goto(shop.url)
    sign_in(page, "api-secret")
    sample = page.locator(".sample").nth(1)
    sample.click()
    expect(sample).to_have_attribute("aria-pressed", "true")
    user, names = sample.inner_text(), page.locator("#list .name")
    real, history, head = shop.recs.recommend(user), shop.recs.history(user), current_head(shop.recs.store)
    expect(names).to_have_text([entry.title for entry in real])
    expect(page.locator("#history .name")).to_have_text([touch.title for touch in history[:50]])
    expect(page.locator("#list")).to_contain_text("because of")

    names.nth(4).click()
    expect(names).to_have_text([entry.title for entry in shop.recs.what_if(user, [real[4].item])])
    expect(page.locator("#history .what-if .name")).to_have_text(real[4].title)
    assert real[4].title not in names.all_inner_texts()
    assert (shop.recs.recommend(user), shop.recs.history(user), current_head(shop.recs.store)) == (real, history, head)

    page.get_by_role("button", name="Undo").click()
    expect(names).to_have_text([entry.title for entry in real])


def test_an_empty_dashboard_comes_to_life_and_keeps_text_as_text(serve, page):
    served = serve()
    page.goto(served.url)
    expect(page.locator("#connection")).to_have_text("live")
    expect(page.locator("#list li")).to_have_count(0)

    clicks = [{"user": MARKUP, "item": "a"}, {"user": MARKUP, "item": MARKUP}, {"user": "..", "item": "a"}]
    served.post([{"kind": "item", "item": "a", "title": MARKUP}, *clicks, {"kind": MARKUP}])
    expect(page.locator(".tile", has_text="Rate").first.locator("strong")).to_have_text(re.compile("^[1-9]"))
    while not re.search(r"\d (ms|s)", page.locator(".tile", has_text="Freshness").inner_text()):
        served.post(clicks[0])  # a heartbeat tells of its own second only, and the page may miss one
    expect(page.locator(".sample")).to_have_text([MARKUP, ".."])
    expect(page.locator("#letters")).to_contain_text("<img src=x")
    look_up(page, "..")
    expect(page.locator("#list li")).to_contain_text([f"{MARKUP}because of {MARKUP}"])
    assert page.locator("main img").count() == 0

    served.process.terminate()
    expect(page.locator("#connection")).to_have_class("down")


def test_the_reference_can_call_the_api(scratch, page):
    page.goto(f"{scratch.url}/docs")
    page.get_by_text("/v1/users/{user}/recommendations").click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_placeholder("user").fill("a/b")
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text("as_of")
