"""Calculated tags as expressions that cannot fail, since a controller may halt on a division by zero."""

import ast
import math
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any, NamedTuple, cast

from covary.expressions import Expression
from covary_training.export.algebra import Sum, as_sum, call, limit

TRUE = Sum(1.0)
HUGE = 1e30  # stands for infinity where it is only compared
MOST_EXPONENT = 80.0  # its exponential is finite in single precision
MOST_MULTIPLIED = 4  # whole powers up to this are products


class Value(NamedTuple):
    value: Sum  # harmless where it is not finite
    finite: Sum = TRUE
    infinite: Sum = Sum()  # 1 or -1 where that is known; it is otherwise taken as undefined

    def comparable(self) -> "Value":
        """With infinity as a number, as in min(a / b, 10)."""
        if self.infinite == Sum():
            return self
        known = call("abs", self.infinite)
        return Value(_choose(known, self.infinite * HUGE, self.value), self.finite + known)


def _choose(condition: Sum, then: Sum | float, otherwise: Sum | float) -> Sum:
    return as_sum(then) if condition == TRUE else call("choose", condition, then, otherwise)


def _not(truth: Sum) -> Sum:
    return TRUE - truth


def _all(*truths: Sum) -> Sum:
    return reduce(Sum.__mul__, dict.fromkeys(truths), TRUE)


def _truth(value: Sum) -> Sum:
    return _not(call("equal", value, 0.0))


def _divide(a: Value, b: Value) -> Value:
    both = _all(a.finite, b.finite)
    if not b.value.terms and b.value.constant:
        return Value(a.value / b.value, both)
    zero = call("equal", b.value, 0.0)
    sign = call("less", 0.0, a.value) - call("less", a.value, 0.0)
    return Value(a.value / _choose(zero, 1.0, b.value), _all(both, _not(zero)), _all(both, zero) * sign)


def _power(a: Value, b: Value) -> Value:
    both, exponent = _all(a.finite, b.finite), math.nan if b.value.terms else b.value.constant
    if exponent < 0:
        return _divide(Value(TRUE), _power(a, Value(Sum(-exponent), b.finite)))
    if exponent.is_integer() and exponent <= MOST_MULTIPLIED:
        return Value(reduce(Sum.__mul__, [a.value] * int(exponent), TRUE), both)
    # Controllers differ on a base that is not positive.
    zero, negative = call("equal", a.value, 0.0), call("less", a.value, 0.0)
    size = _choose(zero, call("equal", b.value, 0.0), call("power", _choose(zero, 1.0, call("abs", a.value)), b.value))
    if exponent.is_integer():
        return Value(size * (TRUE - negative * (2 * (exponent % 2))), both)
    return Value(size, _all(both, _not(negative), _not(zero * call("less", b.value, 0.0))))


def _logarithm(a: Value, scale: float = 1.0) -> Value:
    positive = call("less", 0.0, a.value)
    value = call("ln", _choose(positive, a.value, 1.0)) * scale
    return Value(value, _all(a.finite, positive), _all(a.finite, call("equal", a.value, 0.0)) * -1.0)


def _extreme(op: str, *values: Value) -> Value:
    given = [each.comparable() for each in values]
    value = call(op, *(each.value for each in given)) if len(given) > 1 else given[0].value
    bounded = TRUE if given == list(values) else call("less", call("abs", value), HUGE / 2)
    return Value(_choose(bounded, value, 0.0), _all(bounded, *(each.finite for each in given)))


def _logic(settles: bool, values: list[Value]) -> Value:
    """One false settles `and`, and one true settles `or`, whatever else is undefined."""
    settling = [_all(each.finite, _truth(each.value) if settles else _not(_truth(each.value))) for each in values]
    settled, known = call("max", *settling), _all(*(each.finite for each in values))
    return Value(settled if settles else _not(settled), known if known == TRUE else call("max", settled, known))


_FUNCTIONS: dict[Any, Callable[..., Value]] = {
    ast.Add: lambda a, b: Value(a.value + b.value, _all(a.finite, b.finite)),
    ast.Sub: lambda a, b: Value(a.value - b.value, _all(a.finite, b.finite)),
    ast.Mult: lambda a, b: Value(a.value * b.value, _all(a.finite, b.finite)),
    ast.Div: _divide,
    ast.Pow: _power,
    ast.USub: lambda a: Value(a.value * -1.0, a.finite, a.infinite * -1.0),
    ast.Not: lambda a: Value(call("equal", a.value, 0.0), a.finite),
    "abs": lambda a: Value(call("abs", a.value), a.finite),
    "sqrt": lambda a: Value(call("sqrt", call("hinge", a.value)), _all(a.finite, _not(call("less", a.value, 0.0)))),
    "log": _logarithm,
    "log10": lambda a: _logarithm(a, 1 / math.log(10)),
    "exp": lambda a: Value(call("exp", limit(a.value, -math.inf, MOST_EXPONENT)), a.finite),
    "min": lambda *values: _extreme("min", *values),
    "max": lambda *values: _extreme("max", *values),
}
_COMPARISONS: dict[type, Callable[[Sum, Sum], Sum]] = {
    ast.Lt: lambda a, b: call("less", a, b),
    ast.Gt: lambda a, b: call("less", b, a),
    ast.LtE: lambda a, b: _not(call("less", b, a)),
    ast.GtE: lambda a, b: _not(call("less", a, b)),
    ast.Eq: lambda a, b: call("equal", a, b),
    ast.NotEq: lambda a, b: _not(call("equal", a, b)),
}


class _Translation(Expression):
    def translated(self, node: ast.AST | None, tag: Callable[[str], Value]) -> Value:
        def of(part: ast.AST) -> Value:
            return self.translated(part, tag)

        match node:
            case None:
                return of(self._tree)
            case ast.Constant():
                return Value(Sum(float(cast(Any, node.value))))
            case ast.Name():
                return tag(self._name(node))
            case ast.UnaryOp():
                return _FUNCTIONS[type(node.op)](of(node.operand))
            case ast.BinOp():
                return _FUNCTIONS[type(node.op)](of(node.left), of(node.right))
            case ast.Call() if ast.unparse(node.func) in _FUNCTIONS:
                return _FUNCTIONS[ast.unparse(node.func)](*map(of, node.args))
            case ast.BoolOp():
                return _logic(isinstance(node.op, ast.Or), list(map(of, node.values)))
            case ast.Compare():
                sides, truths = [node.left, *node.comparators], []
                for op, left, right in zip(node.ops, sides, sides[1:], strict=False):
                    a, b = (self._side(*pair, of) for pair in ((left, right), (right, left)))
                    a, b = (Value(Sum(side)) if isinstance(side, float) else side.comparable() for side in (a, b))
                    truths.append(Value(_COMPARISONS[type(op)](a.value, b.value), _all(a.finite, b.finite)))
                return truths[0] if len(truths) == 1 else _logic(False, truths)
        raise ValueError(f"cannot export {ast.unparse(node)!r} in the calculated tag {self.text!r}")


def calculated(formula: str, typical: float, tag: Callable[[str], Value], levels: Mapping[str, tuple[str, ...]]) -> Sum:
    """`typical` where the formula has no finite value. `levels` are those of the modes that are compared with text."""
    value, finite, _ = _Translation(formula, levels).translated(None, tag)
    return _choose(finite, value, typical)
