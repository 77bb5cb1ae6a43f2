"""The formulas of `compute`: arithmetic on bands, parsed and checked but never run as Python."""

from __future__ import annotations

import ast
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from strandline.errors import ProjectError
from strandline.settings import suggest

CONSTANTS = {"pi": math.pi, "nodata": math.nan, "nan": math.nan}
_OPERATORS: Mapping[type, str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "mod",
    ast.Pow: "power",
    ast.USub: "negative",
    ast.UAdd: "positive",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.And: "logical_and",
    ast.Or: "logical_or",
    ast.Not: "logical_not",
    ast.BitAnd: "bitwise_and",
    ast.BitOr: "bitwise_or",
    ast.RShift: "right_shift",
}
_PLAIN = "abs sqrt exp log log2 log10 sin cos tan tanh degrees radians floor ceil sign isnan"
FUNCTIONS: Mapping[str, tuple[str, int]] = {
    **{name: (name, 1) for name in _PLAIN.split()},
    **{start + name: (f"arc{name}", 1) for start in ("a", "arc") for name in ("sin", "cos", "tan")},
    **dict.fromkeys(("atan2", "arctan2"), ("arctan2", 2)),
    **dict.fromkeys(("min", "minimum"), ("minimum", 2)),
    **dict.fromkeys(("max", "maximum"), ("maximum", 2)),
    "round": ("rint", 1),
    "hypot": ("hypot", 2),
    "pow": ("power", 2),
    "clip": ("clip", 3),
    "where": ("where", 3),
}
"""For each function of the language, NumPy's name for it and its number of arguments."""

_LONGEST, _DEEPEST = 4000, 100


@dataclass(frozen=True, slots=True)
class Call:
    """A NumPy function, by name, and what it is applied to."""

    function: str
    arguments: tuple[Term, ...]


Term = Call | str | float
"""A parsed formula: a call, an input's name or a number."""


@cache
def parse(text: str) -> Term:
    """Parse a formula. Whatever is outside the language is a ProjectError."""
    if len(text) > _LONGEST:
        raise ProjectError(f"is longer than {_LONGEST:,} characters. Shorten it.")
    try:
        return _term(ast.parse(" ".join(text.split()), mode="eval").body, 0)
    except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError) as error:
        cause = error.msg if isinstance(error, SyntaxError) else error
        advice = "Write it like (nir - red) / (nir + red)."
        raise ProjectError(f"'{text}' is not a formula: {cause}. {advice}") from None


def spelled(text: str) -> str:
    """Return a valid formula in one spelling, so that an edit of its spaces rebuilds nothing."""
    return ast.unparse(ast.parse(" ".join(text.split()), mode="eval"))


def names_in(term: Term) -> list[str]:
    """Return the inputs that a formula names, in order."""
    if isinstance(term, Call):
        return [name for each in term.arguments for name in names_in(each)]
    return [term] if isinstance(term, str) else []


def is_linear(term: Term) -> bool:
    """Whether a formula only scales and shifts one input, so that it commutes with a mean."""
    if not isinstance(term, Call) or not names_in(term):
        return True
    fixed = term.arguments[1:] if term.function == "divide" else ()
    return (
        term.function in ("add", "subtract", "multiply", "divide", "negative", "positive")
        and len(names_in(term)) == 1
        and not any(map(names_in, fixed))
        and all(map(is_linear, term.arguments))
    )


def _term(node: ast.expr, depth: int) -> Term:
    def call(function: str, *operands: ast.expr) -> Call:
        return Call(function, tuple(_term(each, depth + 1) for each in operands))

    if depth > _DEEPEST:
        raise ProjectError(f"has more than {_DEEPEST} operations within each other. Shorten it.")
    match node:
        case ast.Constant(value=int() | float() as number):
            return float(number)
        case ast.Name(id=name):
            return CONSTANTS.get(name, name)
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return call(_OPERATORS[type(op)], operand)
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return call(_OPERATORS[type(op)], left, right)
        case ast.BoolOp(op, [first, *rest]):
            return call(_OPERATORS[type(op)], first, ast.BoolOp(op, rest) if rest[1:] else rest[0])
        case ast.Compare(left, [op], [right]) if type(op) in _OPERATORS:
            return call(_OPERATORS[type(op)], left, right)
        case ast.Compare(_, [_, _, *_], [ast.BinOp(op=ast.BitAnd() | ast.BitOr()), *_]):
            raise ProjectError("needs brackets around each comparison, as in (a > 0) & (b < 1).")
        case ast.Compare(left, [op, *ops], [middle, *rest]) if ops:
            pair = ast.Compare(left, [op], [middle]), ast.Compare(middle, ops, rest)
            return call("logical_and", *pair)
        case ast.Call(ast.Name(id=name), arguments, []):
            if name not in FUNCTIONS:
                raise ProjectError(f"there is no function '{name}'. {suggest(name, FUNCTIONS)}")
            function, count = FUNCTIONS[name]
            if len(arguments) != count:
                raise ProjectError(f"{name}() takes {count} value(s), not {len(arguments)}.")
            return call(function, *arguments)
        case ast.BinOp(op=ast.BitXor()):
            raise ProjectError("has '^'. For a power, write '**'.")
    raise ProjectError(
        f"'{ast.unparse(node)}' cannot be in a formula. Use inputs, numbers, + - * / ** %, "
        "comparisons, and, or, not, and functions such as where(condition, a, b)."
    )
