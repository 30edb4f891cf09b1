"""Runs a function block from blark's parse tree, with the strict types of a controller."""

import operator

import numpy as np
from blark import transform as st
from blark.parse import parse_source_code

OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "=": operator.eq}
OPERATORS |= {"<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge}
OPERATORS |= {"AND": operator.and_, "OR": operator.or_}


def _power(base, exponent):
    assert base > 0, "controllers differ on this"
    return base**exponent


class Block:
    """A fault of arithmetic halts it, as it may a controller."""

    def __init__(self, path):
        parsed = parse_source_code(path.read_text("utf-8"))
        assert parsed.exception is None, parsed.exception
        (self._block,) = parsed.transform().items
        self.types, self._initial, self.inputs = {}, {}, []
        for section in self._block.declarations:
            for item in section.items:
                (name,) = (str(variable.name) for variable in item.variables)
                assert name.isascii() and len(name) <= 32 and "__" not in name and not name.endswith("_")
                assert name.lower() not in map(str.lower, self.types)
                self.types[name], _, self._initial[name] = (part.strip() for part in str(item.init).partition(":="))
                self.inputs += [name] * isinstance(section, st.InputDeclarations)
        self.start()

    def start(self, real=np.float32):
        """`real` stands for REAL."""
        self._kinds = {"REAL": real, "LREAL": np.float64, "INT": int, "BOOL": bool, "STRING": str}
        self._real = np.float64 if "LREAL" in self.types.values() else real
        self.values = {}
        for name, kind in self.types.items():
            text = self._initial[name].strip("'") or "0"
            if kind.startswith("ARRAY"):
                self.values[name] = [self._kinds[kind.split()[-1]](0)] * (int(kind.split("..")[1].split("]")[0]) + 1)
            else:
                self.values[name] = text == "TRUE" if kind == "BOOL" else self._kinds[kind](text)

    def __call__(self, **given):
        assert set(given) <= set(self.inputs)
        self.values |= {name: self._kinds[self.types[name]](value) for name, value in given.items()}
        with np.errstate(all="raise", under="ignore"):
            self._run(self._block.body)
        return {name: value for name, value in self.values.items() if not isinstance(value, list)}

    def _run(self, statements):
        for each in statements.statements:
            if isinstance(each, st.AssignmentStatement):
                (holder, key), value = self._place(*each.variables), self._value(each.expression)
                assert type(value) is type(holder[key]), f"{each} converts a type"
                holder[key] = value
            elif isinstance(each, st.IfStatement):
                assert each.else_clause is None
                taken = next((branch for branch in [each, *each.else_ifs] if self._value(branch.if_expression)), None)
                if taken:
                    self._run(taken.statements)
            else:
                step = self._value(each.step) if each.step else 1
                for count in range(self._value(each.from_), self._value(each.to) + step, step):
                    self.values[str(each.control)] = count
                    self._run(each.statements)

    def _place(self, variable):
        if isinstance(variable, st.SimpleVariable):
            return self.values, str(variable.name)
        index = self._value(variable.elements[0].subscripts[0])
        assert index >= 0
        return self.values[str(variable.name)], index

    def _value(self, node):
        if isinstance(node, st.BinaryOperation):
            left, right = self._value(node.left), self._value(node.right)
            assert type(left) is type(right), f"{node} mixes types"
            result = OPERATORS[str(node.op)](left, right)
            return bool(result) if isinstance(result, np.bool_) else result
        if isinstance(node, st.Real | st.Integer):
            return (self._real if isinstance(node, st.Real) else int)(str(node.value))
        if isinstance(node, st.ParenthesizedExpression):
            return self._value(node.expr)
        if isinstance(node, st.UnaryOperation):
            assert node.op == "-"
            return -self._value(node.expr)
        if isinstance(node, st.FunctionCall):
            functions = {"LIMIT": lambda low, x, high: min(max(x, low), high), "SEL": lambda g, a, b: b if g else a}
            functions |= {"MAX": lambda a, b: max(a, b), "MIN": lambda a, b: min(a, b), "ABS": abs, "EXPT": _power}
            functions |= {"EXP": np.exp, "LN": np.log, "SQRT": np.sqrt}
            functions |= {"INT_TO_REAL": self._kinds["REAL"], "INT_TO_LREAL": np.float64}
            return functions[str(node.name)](*(self._value(parameter.value) for parameter in node.parameters))
        holder, key = self._place(node)
        return holder[key]
