"""WooCommerce's product CSV.

A variable product has a row, and so has each of its variations, whose `Parent` is the product's SKU, or `id:12`.
"""

import re
import time
from collections.abc import Iterator, Set

from stream_recs.ingest.fields.flags import truth
from stream_recs.ingest.files.catalogues.cell_types import between_commas
from stream_recs.ingest.files.catalogues.names import attribute_name
from stream_recs.ingest.files.catalogues.products import (
    Cells,
    Export,
    Item,
    Row,
    as_cell,
    cheapest,
    is_withdrawn,
    options,
)
from stream_recs.ingest.spellings import read_time
from stream_recs.models.activity import DAY

# A download's URL is what the customer pays for, and plug-ins keep anything under `Meta`.
BACK_OFFICE = re.compile(
    r"(short_)?description|tax_.*|low_stock_amount|backorders_allowed|sold_individually|allow_customer_reviews|"
    r"purchase_note|shipping_class|download_.*|grouped_products|upsells|cross_sells|position|meta_.*|"
    r"attribute_\d+_(global|default)"
).fullmatch
OF_A_VARIATION = re.compile(r"id|sku|gtin|(sale_|regular_)?price|stock").fullmatch
OPTION = re.compile(r"(attribute_\d+)_name").fullmatch
ESCAPED = ("'-", "'+", "'=", "'@")  # so that a spreadsheet runs no formula


def _has_header(names: Set[str]) -> bool:
    is_its_own = {"type", "regularprice"} <= names and not names.isdisjoint({"parent", "published", "instock"})
    return (is_its_own or "attribute1values" in names) and not names.isdisjoint({"sku", "id"})


def _attribute_name(column: str) -> str | None:
    name = attribute_name(column)
    return None if BACK_OFFICE(name) else "gtin" if name.startswith("gtin_") else name


def _product_of(row: Row) -> tuple[str | None, str | None]:
    if parent := row.cells.get("parent"):
        return parent, None
    by_id = row.cells.get("id") and f"id:{row.cells['id']}"
    return row.cells.get("sku") or by_id, by_id


def _items(rows: list[Row]) -> Iterator[Item]:
    """A variable product is an item too, since its page is what visitors view."""
    keys = [row.cells.get("parent") for row in rows]
    product = next((row for row, key in zip(rows, keys, strict=True) if not key), None)
    variations = [row for row, key in zip(rows, keys, strict=True) if key]
    is_variable = variations or (product and "variable" in (product.cells.get("type") or ""))
    named = list(map(_tidy, rows))
    varied = [name for names, key in zip(named, keys, strict=True) if key for name in names]
    hidden = {row.line: is_withdrawn(row.cells, ("published", "visibility_in_catalog")) for row in rows}
    if product:
        for row in variations:
            if row.cells.get("stock") == "parent":
                row.cells["stock"] = product.cells["stock"]
            row.inherit(product, OF_A_VARIATION)
            hidden[row.line] = hidden[product.line] or hidden[row.line]
        product.cells |= dict.fromkeys(varied)  # so that a filter on a colour finds the variation that has it
        if variations and "price" in product.cells:
            shown = [row for row in variations if not hidden[row.line]]
            product.cells["price"] = cheapest(shown or variations).cells["price"]
    group = product.item if product else (keys[0] or "").removeprefix("id:")
    for row in rows:
        yield row, {"group": group if is_variable else None, "hidden": hidden[row.line]}


def _tidy(row: Row) -> list[str]:
    """Puts what several cells say into one. Returns the names of the options for which it has a value."""
    cells = row.cells
    cells |= {name: cell[1:] for name, cell in cells.items() if cell and cell.startswith(ESCAPED)}
    row.fields["item"] = row.item or cells.get("id")
    if cells.get("sku") in (None, row.item):
        cells.pop("sku", None)
    if "regular_price" in cells:
        cells["price"] = (cells.get("sale_price") if _is_on_sale(cells) else None) or cells["regular_price"]
    if stock := cells.get("in_stock"):
        cells["in_stock"] = "false" if truth(stock) is False else "true"  # an item on backorder can be bought
    if "images" in cells:
        cells["image"] = next(iter(between_commas(cells["images"] or "")), None)
    named = options(_option(cells, found[1]) for found in filter(None, map(OPTION, cells)))
    cells |= {name: value for name, value in named.items() if value}
    return [name for name, value in named.items() if value]


def _option(cells: Cells, prefix: str) -> tuple[str | None, str | None]:
    """One that the product's page does not show has no name."""
    name, values, visible = (cells.get(f"{prefix}_{part}") for part in ("name", "value_s", "visible"))
    return None if truth(visible) is False else name, as_cell(between_commas(values or ""))


def _is_on_sale(cells: Cells) -> bool:
    """A date with no time stands for its whole day."""
    starts, ends = (cells.get(f"date_sale_price_{end}") or "" for end in ("starts", "ends"))
    if starts and isinstance(start := read_time(starts), float) and time.time() < start:
        return False
    return not (ends and isinstance(end := read_time(ends), float) and time.time() > end + DAY * (":" not in ends))


WOOCOMMERCE = Export(
    name="WooCommerce",
    has_header=_has_header,
    item_columns=("sku", "id"),
    attribute_name=_attribute_name,
    keys={"id", "sku", "parent"},
    is_used_up=re.compile(r"attribute_\d+_.*|parent|published|visibility_in_catalog").fullmatch,
    product_of=_product_of,
    items=_items,
)
