"""Compiles JMESPath into closures, which run several times faster than the library's interpreter.

The library parses every path, and interprets the nodes that have no closure here.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.functions import Functions
from jmespath.visitor import Options, TreeInterpreter

from stream_recs.ingest.mappings.cases import Find, Node, is_true
from stream_recs.ingest.mappings.functions import FUNCTIONS


class _AllFunctions(Functions):
    def call_function(self, function_name: str, resolved_args: Any) -> Any:
        if function_name in FUNCTIONS:
            return FUNCTIONS[function_name](*resolved_args)
        return super().call_function(function_name, resolved_args)


_COMPARED_WITH_A_WORD = re.compile(r'[=!]=\s*"([^"]*)"(?![.\[])')
_FUNCTIONS = _AllFunctions()
_INTERPRETER: Any = TreeInterpreter(Options(custom_functions=_FUNCTIONS))


def parse_path(text: str) -> Node:
    """Raises `ValueError` for all that can be known to be wrong without a message."""
    try:
        tree: Any = jmespath.compile(text).parsed
    except JMESPathError as error:
        raise ValueError(f"{text!r} is not JMESPath: {str(error).splitlines()[0].rstrip(':')}") from None
    _check_calls(tree)
    if quoted := _COMPARED_WITH_A_WORD.search(text):
        raise ValueError(f"""to JMESPath "{quoted[1]}" is a field's name: write text as '{quoted[1]}'""")
    return dict(tree)


def _check_calls(node: Node) -> None:
    if node["type"] == "function_expression":
        name, given = node["value"], len(node["children"])
        if name in FUNCTIONS:
            needed, takes_more = FUNCTIONS[name].__code__.co_argcount, False
        elif name in Functions.FUNCTION_TABLE:
            signature: Any = Functions.FUNCTION_TABLE[name]["signature"]
            needed, takes_more = len(signature), signature[-1].get("variadic")
        else:
            raise ValueError(f"there is no function {name}(); besides JMESPath's there are {', '.join(FUNCTIONS)}")
        if given < needed or (given > needed and not takes_more):
            raise ValueError(f"{name}() takes {needed} argument{'s' * (needed > 1)}, not {given}")
    for child in node["children"]:
        if isinstance(child, dict):  # a slice's are numbers
            _check_calls(child)


def compile_path(node: Node) -> Find:
    return _COMPILERS.get(node["type"], _interpreted)(node)


def _interpreted(node: Node) -> Find:
    return lambda value: _INTERPRETER.visit(node, value)


def _itself(_node: Node) -> Find:
    return lambda value: value


def _field(node: Node) -> Find:
    key = node["value"]
    return lambda value: value.get(key) if isinstance(value, dict) else None


def _chain(node: Node) -> Find:
    if all(child["type"] == "field" for child in node["children"]):
        return _nested_field([child["value"] for child in node["children"]])
    steps = list(map(compile_path, node["children"]))

    def find(value: Any) -> Any:
        for step in steps:
            value = step(value)
        return value

    return find


def _nested_field(keys: list[str]) -> Find:
    def find(value: Any) -> Any:
        for key in keys:
            if not isinstance(value, dict):
                return None
            value = value.get(key)
        return value

    return find


def _index(node: Node) -> Find:
    index = node["value"]
    return lambda value: value[index] if isinstance(value, list) and -len(value) <= index < len(value) else None


def _literal(node: Node) -> Find:
    constant = node["value"]
    return lambda _value: constant


def _or(node: Node) -> Find:
    left, right = map(compile_path, node["children"])
    return lambda value: found if (found := left(value)) or is_true(found) else right(value)


def _and(node: Node) -> Find:
    left, right = map(compile_path, node["children"])
    return lambda value: right(value) if (found := left(value)) or is_true(found) else found


def _not(node: Node) -> Find:
    operand = compile_path(node["children"][0])
    return lambda value: not is_true(operand(value))


def _comparison(node: Node) -> Find:
    """Only a comparison with constant text is compiled. JMESPath and Python disagree about numbers and booleans."""
    left, right = node["children"]
    if node["value"] not in ("eq", "ne") or right["type"] != "literal" or not isinstance(right["value"], str):
        return _interpreted(node)
    operand, text, if_equal = compile_path(left), right["value"], node["value"] == "eq"
    return lambda value: (operand(value) == text) is if_equal


def _filter(node: Node) -> Find:
    source, project, condition = map(compile_path, node["children"])

    def find(value: Any) -> Any:
        if not isinstance(elements := source(value), list):
            return None
        return [found for each in elements if is_true(condition(each)) and (found := project(each)) is not None]

    return find


def _list(node: Node) -> Find:
    elements = list(map(compile_path, node["children"]))
    return lambda value: None if value is None else [element(value) for element in elements]


def _call(node: Node) -> Find:
    name, arguments = node["value"], list(map(compile_path, node["children"]))
    function = FUNCTIONS.get(name) or _SHORTCUTS.get(name) or partial(_checked_call, name)
    if len(arguments) == 1:
        [only] = arguments
        return lambda value: function(only(value))
    if len(arguments) == 2:
        first, second = arguments
        return lambda value: function(first(value), second(value))
    return _interpreted(node)


def _checked_call(name: str, *arguments: Any) -> Any:
    return _FUNCTIONS.call_function(name, arguments)


def _starts_with(text: Any, prefix: Any) -> Any:
    return text.startswith(prefix) if type(text) is type(prefix) is str else _checked_call("starts_with", text, prefix)


def _to_string(value: Any) -> Any:
    if type(value) in (str, int):
        return str(value)
    return "null" if value is None else _checked_call("to_string", value)


# The library takes ten times as long to check these functions' arguments as to call them.
_SHORTCUTS: dict[str, Callable[..., Any]] = {"starts_with": _starts_with, "to_string": _to_string}


_COMPILERS: dict[str, Callable[[Node], Find]] = {
    "field": _field,
    "subexpression": _chain,
    "index_expression": _chain,
    "pipe": _chain,
    "identity": _itself,
    "current": _itself,
    "index": _index,
    "literal": _literal,
    "or_expression": _or,
    "and_expression": _and,
    "not_expression": _not,
    "comparator": _comparison,
    "filter_projection": _filter,
    "multi_select_list": _list,
    "function_expression": _call,
}
