"""Files as other systems export them are read as they were meant, or the message names the cause."""

import json

import pytest

from stream_recs.errors import BadInput
from stream_recs.ingest.files import Columns, Source, in_time_order
from stream_recs.settings import Settings
from tests.input.ways_in import CASES, FORMATS, as_csv, as_json_lines, interactions, listings, notes, read

T = 1_710_000_000


@pytest.fixture
def write(tmp_path):
    def write_file(text, name="log"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write_file


@pytest.fixture(params=FORMATS)
def save(request, tmp_path):
    return lambda records: FORMATS[request.param](records, tmp_path / "log")


def log(*kinds, **more):
    return [{"user": f"u{k}", "item": f"i{k}", "kind": kind, "ts": T + k} | more for k, kind in enumerate(kinds)]


@pytest.mark.parametrize(
    ("name", "column", "meant"),
    [
        ("kind-column.csv", "kinds", ["dislike", "purchase"]),
        ("kind-column.jsonl", "kinds", ["dislike"]),
        ("own-kinds.csv", "kinds", ["view", "cart", "purchase", "view"]),
        ("kind-case.csv", "kinds", ["view", "purchase", "click"]),
        ("returns.csv", "kinds", ["click", "refund", "refund"]),
        ("missing-user.csv", "users", ["71"]),
        ("rating-field.jsonl", "ratings", [1, 5]),
        ("date-column.csv", "times", [1_709_251_200, 1_709_337_600]),
        ("go-times.csv", "times", [1_710_064_800, 1_710_064_800, 1_710_064_800.123456]),
    ],
)
def test_the_cases_of_logs(name, column, meant):
    assert getattr(read(CASES / name).interactions, column) == meant


@pytest.mark.parametrize(
    ("name", "field", "meant"),
    [
        ("comma-tags.csv", "tags", [["Wool", "Winter"], ["Wool"], ["Adult", "Steel"]]),
        ("empty-tags.csv", "tags", [["Garden"], ["Garden"], ["Kitchen"]]),
        ("hidden-column.csv", "hidden", [False, True]),
    ],
)
def test_the_cases_of_catalogues(name, field, meant):
    assert [each[field] for each in listings(read(CASES / name))] == meant


def test_returns_are_refunds_and_a_file_of_orders_is_told_to_say_so():
    path, as_orders = CASES / "returns.csv", Columns(kind="purchase")
    assert read(path, as_orders).interactions.kinds == ["purchase", "refund", "refund"]
    assert ("--kind purchase" in notes(path), notes(path, as_orders)) == (True, "")


def test_a_lines_total_is_its_value_and_a_unit_price_is_not(write):
    path = write(f'user,item,ts,UnitPrice,Qty,Line Total\nu,a,{T},600,2,"$1,200.00"\nu,b,{T},5,1,N/A')
    with Source(path, Settings(), Columns(kind="purchase")) as source:
        assert [(row.get("value"), row["quantity"]) for *_, row in in_time_order([source])] == [(1200, 2), (None, 1)]
        assert (source.ignored, source.read_as["value"]) == (["UnitPrice"], "Line Total")


def test_an_orders_total_is_not_the_value_of_its_first_line(write):
    batch = read(write("id,customer,Total,Lineitem sku,Lineitem price\n1,u,35,mug,10\n"), Columns(kind="purchase"))
    assert batch.identities[0][2] == ("purchase", "u", "mug", (None, None))


def test_rows_with_an_orders_date_are_told_to_say_that_they_are_orders(write):
    path = write("customer_id,product_id,purchase_date\nu,a,2024-03-01\n")
    assert "pass --kind purchase" in notes(path)
    assert not notes(path, Columns(kind="purchase"))


def test_a_column_that_contradicts_the_flag_kind_is_named(write):
    path = write(f"user,item,ts,type\nu,a,{T},Sale\nu,b,{T},Return\n")
    with pytest.raises(BadInput, match="'type' the kind\\? Line 3 has 'Return'"):
        read(path, Columns(kind="purchase"))
    assert read(path, Columns({"kind": "type"})).interactions.kinds == ["purchase", "refund"]
    assert read(path, Columns({"kind": ""}, "purchase")).interactions.kinds == ["purchase", "purchase"]


def test_a_telling_value_is_found_late_in_a_file_but_not_by_chance_in_free_text(write):
    rows = "".join(f"u,a,{T},click,word {k}\n" for k in range(5000))
    assert not read(write(f"user,item,ts,what,said\nu,a,{T},click,like\n{rows}u,a,{T},click,buy")).rejects
    with pytest.raises(BadInput, match="'what' the kind\\? Line 5002"):
        read(write(f"user,item,ts,what,said\n{rows}u,a,{T},dislike,"))


@pytest.mark.parametrize(
    ("name", "shown", "withdrawn"),
    [("Published", 1, -1), ("is_active", True, False), ("discontinued", "no", "yes"), ("Status", "active", "draft")],
)
def test_a_column_that_is_named_as_hidden_is_read_the_right_way_round(save, name, shown, withdrawn):
    path = save([{"sku": "a", "name": "A", name: shown}, {"sku": "b", "name": "B", name: withdrawn}])
    assert [each["hidden"] for each in listings(read(path, Columns({"hidden": name})))] == [False, True]
    assert ["hidden" in each for each in listings(read(path, Columns({"hidden": ""})))] == [False, False]


@pytest.mark.parametrize("placeholder", ["NA", "N/A", "nan", "None", "null", "undefined", "-", "(not set)", "#N/A"])
def test_a_placeholder_is_no_id(save, placeholder):
    pairs = [(placeholder, "a"), ("u", placeholder), ("0", "Nan")]
    path = save([{"user": user, "item": item, "ts": T} for user, item in pairs])
    batch = read(path)
    assert interactions(batch) == [("click", "0", "Nan", None, T)]
    assert [reject.reason for reject in batch.rejects] == ["user: required", "item: required"]
    assert f"{placeholder!r} as the user is a placeholder" in notes(path)


def test_a_placeholder_that_was_learned_can_be_forgotten(write):
    assert listings(read(write('{"kind": "forget", "user": "undefined"}'))) == [{"user": "undefined"}]


@pytest.mark.parametrize(("name", "rows"), [("guest", 6), ("999", 200), ("999", 40_000)])
def test_an_id_that_owns_an_outsized_share_is_named(write, name, rows):
    lines = (f"{name if k % 4 else k},i{k},{T}\n" for k in range(rows))
    assert f"the user {name!r} owns" in notes(write("user,item,ts\n" + "".join(lines)))


def test_zero_can_stand_for_unrated():
    path = CASES / "zero-is-unrated.csv"
    for scale in ({}, {"rating_min": 1, "rating_max": 10}):
        with pytest.raises(BadInput, match="--unrated 0"):
            read(path, **scale)
    assert "--unrated 0" in notes(path, rating_max=10)
    assert read(path, rating_max=10).interactions.ratings == [0, 0, 0, 9, 0, 7]
    learned = read(path, Columns(unrated=0), rating_min=1, rating_max=10).interactions
    assert (learned.ratings, learned.kinds.count("click")) == ([None, None, None, 9, None, 7], 4)


def test_an_unrated_row_keeps_any_other_kind(save):
    batch = read(save(log("rating", "Rated", "purchase", rating=-1)), Columns(unrated=-1))
    assert [(kind, rating) for kind, _, _, rating, _ in interactions(batch)] == [("click", None)] * 2 + [
        ("purchase", None)
    ]


@pytest.mark.parametrize(
    "footer", ["Total,,17", "GRAND TOTAL:,2 products,17", "Totals (2),,", "Summe,2,17", ",Total,17"]
)
def test_a_catalogues_totals_are_no_item(write, footer):
    batch = read(write(f"sku,name,stock\ntotal,Total Recall,8\nsum,Sum of Us,9\n{footer}\n"))
    assert [each["item"] for each in listings(batch)] == ["total", "sum"]
    assert [reject.origin[-6:] for reject in batch.rejects] == ["line 4"]


def test_a_logs_totals_are_no_user(write):
    batch = read(write(f"user,item,quantity,ts\nann,Total,2,{T}\nTotal,1,2,\n"))
    assert (batch.interactions.users, [reject.reason for reject in batch.rejects]) == (["ann"], ["a row of totals"])


@pytest.mark.parametrize(
    "kinds", [["view"] * 3 + ["ping"], ["view"] * 2000 + ["ping"] * 3, ["view"] * 50 + ["ping", *"abcdefgh"]]
)
def test_an_unknown_kind_stops_the_file(save, kinds):
    with pytest.raises(BadInput, match=r"'ping' \(\d, from line \d+\).*kind_aliases"):
        read(save(log(*kinds)))


def test_a_typing_error_does_not(save):
    assert len(read(save(log(*["view"] * 12, "veiw"))).rejects) == 1


def test_a_kind_of_which_no_row_is_good_stops_the_file(save):
    with pytest.raises(BadInput, match=r"3 rows of the kind 'rate' could be read.*rating: required"):
        read(save(log(*["view"] * 100, *["rate"] * 3)))


def test_skipped_rows_keep_their_places_whatever_else_they_lack(tmp_path):
    rows = log("view", "page", "view", "page", "buy")
    rows[1]["item"] = rows[2]["item"] = ""
    batch = read(as_csv(rows, tmp_path / "log"), kind_aliases={"page": None})
    assert (batch.interactions.places, batch.skipped, [each.place for each in batch.rejects]) == ([0, 4], [1, 3], [2])


def test_json_lines_go_through_the_mapping(tmp_path):
    common = {"type": "track", "userId": "u", "timestamp": "2024-03-09T16:00:00Z"}
    products = [{"product_id": "a", "price": 2, "quantity": 1}, {"product_id": "b", "price": 3, "quantity": 2}]
    order = common | {"event": "Order Completed", "messageId": "m", "properties": {"products": products}}
    path = as_json_lines([common | {"type": "page"}, order, {"item": "a", "title": "A"}], tmp_path / "log")
    batch = read(path, mapping="segment")
    assert interactions(batch) == [("purchase", "u", item, None, T) for item in "ab"]
    assert listings(batch) == [{"item": "a", "title": "A"}]
    assert "skips 1 of its messages" in notes(path, mapping="segment")


def test_a_kind_of_which_the_mapping_can_finish_no_event_stops_the_file(tmp_path):
    view = {"userId": "u", "event": "Product Viewed", "properties": {"product_id": "a"}}
    order = {"userId": "u", "event": "Order Completed", "properties": {"cart": [{"product_id": "a"}]}}
    path = as_json_lines([view] * 100 + [order] * 3, tmp_path / "log")
    with pytest.raises(BadInput, match=r"""3 rows of the kind 'purchase'.*properties.products.*{"purchase": null}"""):
        read(path, mapping="segment")
    assert not read(path, mapping="segment", kind_aliases={"purchase": None}).rejects


def test_a_bad_line_of_a_mapped_order_names_its_path(tmp_path):
    order = {"userId": "u", "event": "Order Completed", "properties": {"products": [{"sku": "a"}, {"name": "Gift"}]}}
    batch = read(as_json_lines([order], tmp_path / "log"), mapping="segment")
    assert (batch.interactions.items, batch.rejects[0].reason[:32]) == (["a"], "item: nothing at line.product_id")


# The digests are those that release 0.1.0 gave.
KNOWN = {
    "user,item,event,ts,quantity,value,category,tags\n"
    f'u,a,purchase,{T},2,9.5,x,"a, b|c"\nNA,b,view,{T},,,y,"d, e"': "42b6c0e8c10c524099864928",
    f"customer,sku,date,amount,order_date,asin\nu,a,{T},3,2024-03-01,B0\n": "0e4f7b00f627f863aa74bf57",
    json.dumps(
        {"user": "u", "item": "a", "kind": "purchase", "value": 3, "qty": 1, "genre": "a, b", "ts": T}
    ): "3c1cd07a894f599c8b99c800",
}


@pytest.mark.parametrize("text", KNOWN, ids=["table", "other names", "json lines"])
def test_what_else_is_read_of_a_file_is_not_part_of_its_digest(write, text):
    with Source(write(text), Settings()) as source:
        assert source.digest(len(source)) == KNOWN[text]
