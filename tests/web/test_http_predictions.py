"""Predicted ratings over HTTP are those of Python."""

import pytest

from stream_recs.web.predictions import MAX_ITEMS

PATH = "/v1/predictions"


def test_get_and_post_give_what_python_does_with_the_read_key(shop):
    items = [*(entry.item for entry in shop.recs.popular(3)), "un/known & é"]
    asked = {"user": shop.http.get("/v1/admin/users").json()[0], "items": items}
    ratings = shop.recs.predict(asked["user"], items)
    expected = {"items": [{"item": item, "rating": rating} for item, rating in zip(items, ratings, strict=True)]}
    key = {"Authorization": "Bearer read-secret"}
    assert shop.http.get(PATH, params=asked, headers=key).json() == expected
    assert shop.http.post(PATH, json=asked, headers=key).json() == expected
    assert len(set(ratings)) > 1
    assert shop.http.post(PATH, json=asked, headers={"Authorization": "Bearer wrong"}).status_code == 401


def test_the_limit_is_served_and_documented(shop):
    reply = shop.http.post(PATH, json={"user": 7, "items": list(range(MAX_ITEMS))})
    assert [each["item"] for each in reply.json()["items"]] == list(map(str, range(MAX_ITEMS)))
    document = shop.http.get("/openapi.json").json()
    assert document["paths"][PATH].keys() == {"get", "post"}
    assert document["components"]["schemas"]["PredictionRequest"]["properties"]["items"]["maxItems"] == MAX_ITEMS


@pytest.mark.parametrize(
    ("asked", "field"),
    [
        ({"items": ["a"]}, "user"),
        ({"user": "u"}, "items"),
        ({"user": "u", "items": [""]}, "items"),
        ({"user": "u", "items": ["a"] * (MAX_ITEMS + 1)}, "items"),
        ({"user": "u", "items": ["a"], "n": 3}, "n"),
    ],
)
def test_a_bad_request_names_its_field(shop, asked, field):
    for reply in (shop.http.get(PATH, params=asked), shop.http.post(PATH, json=asked)):
        assert (reply.status_code, reply.json()["detail"].partition(":")[0]) == (400, field)


def test_a_query_is_read_as_that_of_a_list(shop):
    for query in ("user=a&user=b&items=c", "user=%FF&items=c"):
        assert shop.http.get(f"{PATH}?{query}").status_code == 400
