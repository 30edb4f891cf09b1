import numpy as np
import pandas as pd
import pytest

from covary.frames import to_rows
from covary_training.export import export
from tests import plants
from tests.training.export.controller import Block
from tests.training.export.plants import CALCULATED, FAR, HOSTILE, TWIN, assert_close, awkward, coded, curved, scored


def run(block, frame, real=np.float32, **given):
    """The block's inputs are in the order of the tags."""
    block.start(real)
    rows = frame.apply(coded).itertuples(index=False)
    return pd.DataFrame([block(**dict(zip(block.inputs, row, strict=False)), **given) for row in rows], frame.index)


def block_of(model, folder, **options):
    said = export(model, "1st plant", folder / "plant.st", **options)
    return Block(folder / "plant.st"), " ".join(said)


@pytest.mark.parametrize("kind", ["mars", "mixed"])
def test_it_gives_the_engines_estimates_in_both_precisions(of_kind, kind, tmp_path):
    model, later = of_kind(kind), curved(60, 1)
    (block, _), right, tags = block_of(model, tmp_path), scored(model, later)["y"], later.drop(columns="y")
    assert "LREAL" not in block.types.values()
    assert_close(run(block, tags, np.float64)["out_y"], right, 1e-6)
    out = run(block, tags, bias_y=0.5)
    assert_close(out["raw_y"], right, 1e-3 * model.manifest.targets[0].error)
    assert_close(out["out_y"], right + 0.5, 1e-3 * model.manifest.targets[0].error)
    assert out["warming_up"].tolist() == model.score(later)["reason"].str.contains("warming_up").tolist()
    assert set(out["model_version"]) == {model.version}


def test_scans_between_rows_a_restart_and_the_range_flag(of_kind, tmp_path):
    (block, _), tags = block_of(of_kind("linear"), tmp_path), curved(20, 1).drop(columns="y").add_prefix("in_")
    tags.loc[tags.index[8], "in_b"] = 1.0
    once = run(block, tags)
    assert np.flatnonzero(once["out_of_range"]).tolist() == [8, 9, 10, 11]  # as far as the lags reach
    for k, row in enumerate(tags.to_dict("records")):
        block(**(row | {"in_b": 0.0} if k else row), new_row=True, restart=k == 0)
        scanned = block(**row, new_row=False, restart=False)
        assert (scanned["out_y"], scanned["warming_up"]) == tuple(once[["out_y", "warming_up"]].iloc[k])
    assert block(in_a=np.nan)["out_of_range"]


@pytest.fixture(scope="module")
def single(awkward_model, tmp_path_factory):
    return block_of(awkward_model, tmp_path_factory.mktemp("single"), precision="single")


def test_a_tag_at_1e7_gets_double_precision_by_default(tmp_path):
    history, later = (awkward(rows, seed)[["far", "grade", "impurity"]] for rows, seed in ((300, 0), (60, 1)))
    model = plants.trained(history, tmp_path, ["impurity"], model={"kind": "linear", "max_lag": 0}).model
    block, said = block_of(model, tmp_path)
    assert "REAL" not in block.types.values() and 'too coarse for "far"' in said and "--precision single" in said
    assert_close(run(block, later[["far", "grade"]])["out_impurity"], scored(model, later)["impurity"], 1e-6)


def test_in_single_precision_it_comes_as_a_departure(awkward_model, single):
    (block, _), later = single, awkward(60, 1)
    comments = {str(item.variables[0].name): str(item) for part in block._block.declarations for item in part.items}
    far, mass = (float(comments[name].split(" minus ")[1].split()[0].rstrip(",;")) for name in ("in_far", "out_mass"))
    assert "LREAL" not in block.types.values() and far == pytest.approx(FAR, abs=0.1)
    assert len(block.inputs) == 7 + 2 + 2 and {HOSTILE, TWIN} < set(awkward_model.schema.tags)
    out = run(block, later[list(awkward_model.schema.tags)].assign(far=later["far"] - far))
    right = scored(awkward_model, later)
    assert_close(out["out_mass"].astype(float) + mass, right["=mass"], 1e-5)
    assert_close(out["out_impurity"], right["impurity"], 1e-4)


def test_calculated_tags_never_fault_and_fall_back_as_the_engines_do(awkward_model, single):
    grid = [[-1.0, 0.0, 0.1, 0.25, 0.7], [-3.0, 0.0, 45.0, 50.0, 52.0], ["a b", "new"], [2, 3]]
    cases = pd.MultiIndex.from_product(grid, names=["valve", "flow", "grade", "pumps"]).to_frame(index=False)
    frame = awkward(len(cases), 1).reset_index(drop=True).assign(far=0.0, **cases)[list(awkward_model.schema.tags)]
    right = awkward_model.schema.with_calculated(to_rows(awkward_model.schema, frame).values)[:, -len(CALCULATED) :]
    out = run(single[0], frame, np.float64)
    for name, column in zip(CALCULATED, right.T, strict=True):
        assert np.ptp(out[f"d_{name}"] - column) < 1e-6, name
    assert out["out_of_range"][(cases["grade"] == "new") | (cases["pumps"] == 3)].all()
