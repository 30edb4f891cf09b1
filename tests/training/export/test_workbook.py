import subprocess

import numpy as np
import openpyxl
import pandas as pd
import pytest
from click.testing import CliRunner

from covary_cli.main import main
from covary_training.export import export
from tests import plants
from tests.training.export.plants import GRADES, HOSTILE, assert_close, awkward, curved, scored


def test_names_stay_text_and_are_in_no_formula(awkward_model, tmp_path):
    export(awkward_model, "=plant\x07", tmp_path / "plant.xlsx", rows=3)
    book = openpyxl.load_workbook(tmp_path / "plant.xlsx")
    cells = [cell for sheet in book for row in sheet.iter_rows() for cell in row]
    assert {HOSTILE, "=mass", *GRADES} <= {cell.value for cell in cells if cell.data_type == "s"}
    formulas = [cell for cell in cells if cell.data_type == "f"]
    assert {(cell.parent.title, cell.row) for cell in formulas} == {("Estimates", line) for line in (2, 3, 4)}
    assert not any(name in cell.value for cell in formulas for name in ("END_VAR", "mass", *GRADES))


def test_a_workbook_too_large_to_open_is_refused(of_kind, tmp_path):
    with pytest.raises(ValueError, match=r"give --rows \d+ or less"):
        export(of_kind("mixed"), "plant", tmp_path / "plant.xlsx", rows=100_000)
    assert not list(tmp_path.iterdir())


def recalculated(model, frame, folder):
    """With the frame pasted in under the headings."""
    export(model, "plant", folder / "plant.xlsx", rows=len(frame) + 1)
    book = openpyxl.load_workbook(folder / "plant.xlsx")
    sheet = book["Estimates"]
    for heading in (cell for cell in sheet[1] if cell.value in frame and cell.value not in model.schema.targets):
        for line, value in enumerate(frame[heading.value].tolist(), 2):
            cell = sheet.cell(line, heading.column)
            cell.value = value
            cell.data_type = "s" if isinstance(value, str) else "n"
    book.save(folder / "plant.xlsx")
    profile = f"-env:UserInstallation={(folder.parent / 'profile').as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", "xlsx", "--outdir", "done", "plant.xlsx"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True, timeout=300)
    return pd.read_excel(folder / "done/plant.xlsx", engine="openpyxl", dtype={"model_version": str})


@pytest.mark.office
@pytest.mark.parametrize("kind", ["mars", "pcmars", "mixed"])
def test_libreoffice_gives_what_covary_score_writes(kind, tmp_path):
    trained, later = plants.trained(curved(600, 0), tmp_path, ["y"], model={"kind": kind}), curved(80, 1)
    later.to_csv(tmp_path / "later.csv")
    CliRunner().invoke(
        main, ["score", str(trained.folder), str(tmp_path / "later.csv"), "-o", str(tmp_path / "out.csv")]
    )
    right, out = pd.read_csv(tmp_path / "out.csv"), recalculated(trained.model, later, tmp_path)[:80]
    assert right["suspect"].isna().all()
    assert_close(out["y"], right["y"], 1e-6)
    assert out["warming_up"].astype(bool).tolist() == right["reason"].str.contains("warming_up", na=False).tolist()
    assert set(out["model_version"]) == {trained.model.version}


@pytest.mark.office
def test_modes_bias_blanks_and_the_range_flag_in_libreoffice(awkward_model, tmp_path):
    later = awkward(100, 1)
    right, pasted = scored(awkward_model, later), later.assign(**{"=mass.bias": 0.25}).astype(object)
    for row, name, value in ((60, "valve", 0.0), (70, "flow", None), (80, "far", "Bad"), (90, "grade", "A B")):
        pasted.loc[later.index[row], name] = value
    out = recalculated(awkward_model, pasted, tmp_path)
    assert HOSTILE in out and np.isnan(out["impurity"].get(100, np.nan))
    assert_close(out["impurity"][:60], right["impurity"][:60], 1e-6)
    assert_close(out["=mass"][:60], right["=mass"][:60] + 0.25, 1e-6)
    assert np.flatnonzero(out["impurity"][:100].isna()).tolist() == [70, 71, 72, 80]
    flagged = [row + back for row in (60, 70, 80, 90) for back in range(3)]
    assert np.flatnonzero(out["out_of_range"][:100]).tolist() == flagged
