"""Small plants that use everything that an export must carry, and a reader of the equation."""

import re
from functools import cache

import numpy as np
import pandas as pd

from covary_training.export import export
from tests import plants

HOSTILE, TWIN = "=1+1 *) END_VAR (* {x} // 'é\"", "=1+1 *) end_var (* {x} // 'é\""
GRADES = ("=A *)", "a b", "b*")
FAR = 1e7
CALCULATED = {
    "ratio": "flow / valve",
    "capped": "min(flow / valve, 500) + max(log(valve), -2)",
    "roots": "sqrt(valve - 0.2) + log10(flow) + exp(-valve) + abs(flow - 50) ** 1.5",
    "powers": "(valve - 0.5) ** 3 + (flow - 50) ** 5 / 1e4 + valve ** -2 + 2 ** valve",
    "logic": "(grade == 'a b' or 1 / valve > 3) + (45 <= flow < 52 and not pumps != 2) * pumps",
}


def curved(rows, seed):
    """`y` bends, and follows `b` two rows late."""
    a, b, c = plants.factors(rows + 2, seed, count=3).T
    noise = np.random.default_rng(seed).normal(0, 0.05, rows)
    y = 3 * np.tanh(a[2:]) + np.abs(b[:-2]) + 0.5 * a[2:] * c[2:] + noise
    return plants.timed(pd.DataFrame({"a": 300 + 5 * a[2:], "b": 0.01 * b[2:], "c": c[2:] - 40, "y": 20 + y}))


def awkward(rows, seed):
    """Two modes, a tag and a target at 1e7, a target in logs that meets its limit, and names that could be code."""
    v, rng = plants.factors(rows + 1, seed, count=5), np.random.default_rng(seed)
    grade, pumps = (np.arange(rows) + seed) // 20 % 3, np.array([2, 5])[np.arange(rows) // 35 % 2]
    far, flow, valve, one, two = v[1:].T
    frame = {
        "far": FAR + 0.1 * far,
        "flow": 50 + 5 * flow,
        "valve": 0.6 + 0.3 * np.tanh(valve),
        HOSTILE: one,
        TWIN: two,
    }
    frame |= {"grade": np.array(GRADES)[grade], "pumps": pumps}
    frame["impurity"] = np.exp(0.4 * far + 0.3 * v[:-1, 1] + 0.3 * (grade == 1) + rng.normal(0, 0.05, rows))
    frame["=mass"] = FAR + 0.1 * (far + one - two + valve + 0.2 * pumps + rng.normal(0, 0.1, rows))
    return plants.timed(pd.DataFrame(frame))


def ports(text):
    """The identifier of each tag and target, from the comment beside it."""
    found = re.findall(r'^ +((?:in|out)_\w+) .*?"((?:[^"\\]|\\.)*)"', text, re.MULTILINE)
    return {name.replace('\\"', '"').replace("* )", "*)").replace("( *", "(*"): port for port, name in found}


def read_equation(model, frame, folder, bias=0.0):
    """Every line of the .txt form, worked out by Python on each row."""
    export(model, "plant", folder / "plant.txt")
    text = (folder / "plant.txt").read_text("utf-8")
    lines = dict(re.findall(r"^  (\w+) = (.*)", re.sub(r"\n {6}", " ", text), re.MULTILINE))
    given = {port: coded(frame[name]).to_numpy() for name, port in ports(text).items() if port.startswith("in_")}

    def past(series, first, last=None):
        rows = np.arange(len(frame))[:, None] - np.arange(first, (last or first) + 1)
        return series[np.maximum(rows, 0)].mean(axis=1)

    functions = {"limit": np.clip, "past": past, "choose": np.where, "ln": np.log}
    functions |= {
        "max": lambda *v: np.max(np.broadcast_arrays(*v), 0),
        "min": lambda *v: np.min(np.broadcast_arrays(*v), 0),
    }
    functions |= {name: getattr(np, name) for name in ("tanh", "exp", "sqrt", "abs", "power")}

    @cache
    def value(name):
        if name not in lines:
            return bias if name.startswith("bias_") else (given | functions)[name]
        line = re.sub(r"\((\S+) <= (\w+) <= (\S+)\)", r"((\1 <= \2) & (\2 <= \3))", lines[name])
        names = {each: value(each) for each in re.findall(r"(?<![\w.])[a-z]\w*", line)}
        return 1.0 * eval(line.replace(" + (", " + 1.0 * (").replace(" - (", " - 1.0 * ("), names)

    return value, text


def coded(column):
    return (
        column.map(lambda level: GRADES.index(level) if level in GRADES else -1) if column.name == "grade" else column
    )


def scored(model, frame):
    """The engine's estimates, on rows where it has repaired nothing."""
    out = model.score(frame)
    repaired = (out["suspect"] != "").rolling(8, min_periods=1).max() > 0
    assert repaired.mean() < 0.5
    return out[list(model.schema.targets)].mask(repaired, axis=0)


def assert_close(found, right, tolerance):
    kept = np.isfinite(right).to_numpy()
    np.testing.assert_allclose(np.asarray(found, np.float64)[kept], right[kept], rtol=0, atol=tolerance)
