import copy
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from click.testing import CliRunner

import covary
from covary.bundle.graphs import GraphSession
from covary.prediction.lags import lagged
from covary_cli.main import main
from covary_training.export import NoCompactForm, export
from tests import plants
from tests.training.export.plants import HOSTILE, assert_close, awkward, curved, ports, read_equation, scored

STORED = Path(__file__).parents[2] / "stored"


@pytest.mark.parametrize("kind", ["linear", "mars", "pcmars", "plsmars", "plain", "bottleneck", "mixed"])
def test_each_kind_gives_the_engines_estimates_also_far_outside_its_training(of_kind, kind, tmp_path):
    model, later = of_kind(kind), curved(150, 1)
    value, text = read_equation(model, later, tmp_path)
    assert_close(value("out_y"), scored(model, later)["y"], 1e-6)
    assert model.version in text and "Left behind" in text
    assert ("max(0, " in text, "tanh(" in text) == (kind.endswith("mars"), kind in ("plain", "bottleneck", "mixed"))

    tags = list(model.schema.tags)
    wild = later[tags].mean() + (later[tags] - later[tags].mean()) * np.geomspace(1, 30, 150)[:, None]
    features = lagged(model.manifest.features, tags, wild.to_numpy(), np.ones(150, np.int64))
    value, _ = read_equation(model, wild, tmp_path)
    np.testing.assert_allclose(value("out_y"), GraphSession(model.bundle.graphs["predict"])(features)[:, 0], atol=1e-5)
    assert not value("out_of_range")[:3].any() and value("out_of_range")[-50:].all()
    assert kind == "linear" or value("trust_y").min() < 0.5


def test_a_linear_model_is_one_sum_in_engineering_units(tmp_path):
    frame = curved(300, 0).eval("y = 7 + 0.5 * a - 200 * b").drop(columns="c")
    frame["y"] += np.random.default_rng(0).normal(0, 1e-3, 300)
    model = plants.trained(frame, tmp_path, ["y"], model={"kind": "linear", "max_lag": 0}).model
    lines = read_equation(model, frame, tmp_path)[1].split("base_y = ")[1].split("\n\n")[0].splitlines()
    slopes = {name: float(sign + size) for sign, size, _, name in map(str.split, lines[1:])}
    assert slopes == pytest.approx({"x_a": 0.5, "x_b": -200}, rel=2e-3)


def test_modes_calculated_tags_logs_limits_and_bias(awkward_model, tmp_path):
    later = awkward(200, 1)
    right, (value, text) = scored(awkward_model, later), read_equation(awkward_model, later, tmp_path, bias=-0.25)
    assert (right["impurity"] == 2.0).any() and HOSTILE in ports(text)
    assert_close(value("raw_impurity"), right["impurity"], 1e-6)
    assert_close(value("out_impurity"), right["impurity"].where(right["impurity"] < 2) * np.exp(-0.25), 1e-6)
    assert_close(value("out_mass"), right["=mass"] - 0.25, 1e-6)


def test_gains_that_are_held_and_the_offsets_of_units(tmp_path):
    frame = curved(600, 0).reset_index(drop=True).assign(line=np.repeat(["east", "west"], 300))
    frame["y"] += 2 * (frame["line"] == "west") + 2 * (frame["c"] + 40).clip(0) - 0.5 * (frame["c"] + 40)
    settings = {"kind": "mars", "max_lag": 0, "folds": 2}
    model = plants.trained(
        frame, tmp_path, given={"y": {"gains": {"c": "+"}}}, model=settings, unit_column="line"
    ).model
    west = frame[300:400]
    value, text = read_equation(model, west, tmp_path, bias=model.manifest.targets[0].unit_offsets["west"])
    assert 'on unit "west"' in text and "tanh(" in text
    assert_close(value("out_y"), scored(model, west)["y"], 1e-6)


def test_a_bundle_of_the_first_release(tmp_path):
    model, later = covary.load(STORED / "bundle-1"), plants.with_target(100, 1)
    assert_close(read_equation(model, later, tmp_path)[0]("out_y"), scored(model, later)["y"], 1e-6)


def test_a_blend_with_a_kernel_says_what_to_train_and_what_that_costs(tmp_path):
    model = covary.load(STORED / "17b60b5/models/reactor")
    members = {member.name: member.error for member in model.manifest.targets[0].members if "kernel" not in member.name}
    with pytest.raises(NoCompactForm, match=f"Train again with --model {min(members, key=members.get)}\\.") as refusal:
        export(model, "reactor", tmp_path / "out.st")
    cost = members["linear"] / model.manifest.targets[0].error - 1
    assert f"({cost:+.0%})" in str(refusal.value) and "kernel" not in str(refusal.value)
    assert not list(tmp_path.iterdir())


def test_an_operation_with_no_formula_is_named(of_kind, tmp_path):
    model = copy.copy(of_kind("linear"))
    graph = onnx.load_from_string(model.bundle.graphs["predict"])
    next(node for node in graph.graph.node if node.op_type == "Gemm").op_type = "Einsum"
    model.bundle = replace(model.bundle, graphs={"predict": graph.SerializeToString()})
    with pytest.raises(NoCompactForm, match="its graph uses Einsum"):
        export(model, "plant", tmp_path / "out.txt")


def test_the_command(tmp_path):
    bundle = shutil.copytree(STORED / "bundle-1", tmp_path / "bundle")
    monitor = plants.trained(plants.linear(200, 0), tmp_path / "monitor").folder

    def run(*options, source=bundle):
        return CliRunner().invoke(main, ["export", str(source), *map(str, options)])

    for name in ("a.st", "a.XLSX", "a.txt"):
        done = run("-o", tmp_path / "new" / name, "--target", "y")
        assert done.exit_code == 0 and "Left behind" in done.output and (tmp_path / "new" / name).stat().st_size
    for refused, message in (
        (run("-o", tmp_path / "b.csv"), ".st for Structured Text"),
        (run("-o", tmp_path / "b.txt", "--target", "z"), "'z'"),
        (run("-o", tmp_path / "b.txt", "--precision", "single"), "Structured Text"),
        (run("-o", tmp_path / "b.xlsx", "--rows", 0), "from 1 to"),
        (run("-o", tmp_path / "b.st", source=monitor), "no target"),
    ):
        assert refused.exit_code == 1 and message in refused.output
    assert not list(tmp_path.glob("b.*"))


def test_one_target_needs_only_its_own_inputs(tmp_path):
    frame = curved(200, 0).assign(z=lambda f: 2 * f["c"] + np.random.default_rng(0).normal(0, 0.01, 200))
    settings = {"kind": "linear", "max_lag": 0, "fewest_inputs_within": 5}
    export(plants.trained(frame, tmp_path, ["y", "z"], model=settings).model, "plant", tmp_path / "z.txt", ["z"])
    assert set(ports((tmp_path / "z.txt").read_text("utf-8"))) == {"c", "z"}
