"""Compiled paths give what the JMESPath library gives."""

import random

import jmespath
import pytest

from stream_recs.ingest.mappings.paths import compile_path, parse_path

KEYS = ("a", "b", "c")
SCALARS = (None, True, False, 0, 1, 0.0, 2.5, "", "x", "xy")
ATOMS = (*KEYS, *KEYS, "@", "'x'", "''", "`0`", "`1`", "`true`", "`null`", "`[]`")
FORMS = (
    *("{0}.{key}", "{key}.{key}.a", "{0}[0]", "{0}[-2]", "{0}[1:]", "{0}[]", "{0}[*].{key}", "{0}.*", "{0} | {1}"),
    *("({0}) || ({1})", "({0}) && ({1})", "!({0})", "{0} == 'x'", "{0} != ''", "{0} == {1}", "{0} < {1}"),
    *("{key}[?{0}]", "{key}[?{0}].{key}", "[{0}, {1}]", "{{a: {0}}}"),
    *("to_string({0})", "starts_with({0}, {1})", "length({0})", "not_null({0}, {1}, {0})", "map(&{0}, {1})"),
)


def random_value(draw, depth):
    shape = draw.choice(("scalar", "list", "object", "object")) if depth else "scalar"
    if shape == "list":
        return [random_value(draw, depth - 1) for _ in range(draw.randrange(4))]
    if shape == "object":
        return {key: random_value(draw, depth - 1) for key in KEYS if draw.random() < 0.8}
    return draw.choice(SCALARS)


def random_path(draw, depth):
    if not depth or draw.random() < 0.2:
        return draw.choice(ATOMS)
    return draw.choice(FORMS).format(random_path(draw, depth - 1), random_path(draw, depth - 1), key=draw.choice(KEYS))


def outcome(find, value):
    """As text, in which 1 is not True."""
    try:
        return repr(find(value))
    except (ValueError, TypeError) as error:
        return type(error)


@pytest.mark.parametrize("seed", range(3))
def test_compiled_paths_agree_with_the_library(seed):
    draw = random.Random(seed)
    values = [random_value(draw, 3) for _ in range(20)]
    for path in (random_path(draw, 3) for _ in range(1000)):
        ours, theirs = compile_path(parse_path(path)), jmespath.compile(path).search
        for value in values:
            assert outcome(ours, value) == outcome(theirs, value), (path, value)
