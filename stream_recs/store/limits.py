"""The limits of one lookup, which both Python and the Lua library enforce."""

MAX_RESULTS = 200  # offset + n
MAX_EXCLUDED = 1000  # items in `exclude`
MAX_TAGS = 64  # tags in each tag filter
MAX_BASKET = 100  # items in a basket
MAX_JSON_BYTES = 300_000  # in each JSON argument
