"""Conditions and calculated tags, such as ``feed > 5 and `FI-101.PV` / feed < 2``, over whole columns."""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from functools import partial, reduce
from typing import Any, cast

import numpy as np

from covary.arrays import Floats

MAX_LENGTH = 1000


def _unary(function: np.ufunc) -> Callable[[Any], Any]:
    return lambda value: function(value)  # a second argument would be written into


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _unary(getattr(np, name)) for name in ("abs", "sqrt", "log", "log10", "exp")},
    "min": lambda *values: reduce(np.minimum, values),
    "max": lambda *values: reduce(np.maximum, values),
}
_COMPARISONS = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.Not: lambda value: 1.0 - np.abs(np.sign(value)),
}


class Expression:
    """True is 1, false is 0, and whatever depends on a missing value is NaN.

    `levels` gives the levels of categorical tags, which are compared with text: ``mode == "auto"``.
    """

    def __init__(self, text: str, levels: Mapping[str, tuple[str, ...]] | None = None) -> None:
        if len(text) > MAX_LENGTH:
            raise ValueError(f"an expression may have {MAX_LENGTH} characters; {text[:40]!r}... has {len(text)}")
        self.text, self._levels = text, levels or {}
        self._quoted = {f"__{k}": name for k, name in enumerate(re.findall(r"`([^`]*)`", text))}
        keys = iter(self._quoted)
        try:
            self._tree = ast.parse(re.sub(r"`[^`]*`", lambda _: next(keys), text).strip(), mode="eval").body
        except (SyntaxError, RecursionError) as error:
            raise ValueError(f"cannot read {text!r}: {error}; put names with odd characters in `backticks`") from None
        called = {id(node.func) for node in ast.walk(self._tree) if isinstance(node, ast.Call)}
        used = [node for node in ast.walk(self._tree) if isinstance(node, ast.Name) and id(node) not in called]
        self.names = tuple(dict.fromkeys(self._name(node) for node in used))
        self.texts = tuple(str(node.value) for node in ast.walk(self._tree) if isinstance(node, ast.Constant))

    def __call__(self, column: Callable[[str], Floats], rows: int) -> Floats:
        try:
            with np.errstate(all="ignore"):
                result = np.broadcast_to(self._evaluate(self._tree, column), rows)
        except (TypeError, ValueError, OverflowError, RecursionError) as error:
            raise ValueError(f"cannot work out {self.text!r}: {error}") from None
        return np.where(np.isfinite(result), result, np.nan)

    def _evaluate(self, node: ast.AST, column: Callable[[str], Floats]) -> Any:
        evaluate = partial(self._evaluate, column=column)
        match node:
            case ast.Constant():
                return float(cast(Any, node.value))
            case ast.Name():
                return column(self._name(node))
            case ast.BoolOp():
                return _logic(node.op, list(map(evaluate, node.values)))
            case ast.Compare():
                return self._compare(node, evaluate)
            case ast.UnaryOp() | ast.BinOp():
                if type(node.op) not in _OPERATORS:
                    raise ValueError("only +, -, *, / and ** calculate")
                operands = [node.operand] if isinstance(node, ast.UnaryOp) else [node.left, node.right]
                return _OPERATORS[type(node.op)](*map(evaluate, operands))
            case ast.Call():
                if (name := ast.unparse(node.func)) not in _FUNCTIONS:
                    raise ValueError(f"there is no function {name!r}; use {', '.join(_FUNCTIONS)}")
                return _FUNCTIONS[name](*map(evaluate, [*node.args, *node.keywords]))  # a keyword is refused below
        raise ValueError(f"{ast.unparse(node)!r} is not a number, name, calculation, comparison or function")

    def _name(self, node: ast.Name) -> str:
        return str(self._quoted.get(node.id, node.id))

    def _compare(self, node: ast.Compare, evaluate: Callable[[ast.AST], Any]) -> Floats:
        sides, truths = [node.left, *node.comparators], []
        for op, left, right in zip(node.ops, sides, sides[1:], strict=False):
            if type(op) not in _COMPARISONS:
                raise ValueError("only <, <=, >, >=, == and != compare")
            a, b = self._side(left, right, evaluate), self._side(right, left, evaluate)
            truths.append(np.where(np.isnan(a) | np.isnan(b), np.nan, _COMPARISONS[type(op)](a, b)))
        return _logic(ast.And(), truths)

    def _side(self, node: ast.AST, other: ast.AST, evaluate: Callable[[ast.AST], Any]) -> Any:
        levels = self._levels.get(self._name(other), ()) if isinstance(other, ast.Name) else ()
        if not (levels and isinstance(node, ast.Constant)):
            return evaluate(node)
        if str(node.value) not in levels:
            raise ValueError(f"{node.value!r} is not among the levels {', '.join(levels)}")
        return float(levels.index(str(node.value)))


def _logic(op: ast.boolop, values: list[Any]) -> Floats:
    """Three-valued: one false settles `and`, and one true settles `or`, whatever else is missing."""
    truths = np.abs(np.sign(np.array(np.broadcast_arrays(*values), dtype=np.float64)))
    settles = 0.0 if isinstance(op, ast.And) else 1.0
    return np.where(
        (truths == settles).any(axis=0), settles, np.where(np.isnan(truths).any(axis=0), np.nan, 1 - settles)
    )
