"""Public plant data, read from a folder that you supply, and split into earlier and later rows.

The files are not part of covary. Their authors: Kaya, Tüfekci and Uzun (gas turbine); Fortuna et al. (debutanizer,
sulfur recovery); K. Dunn (distillation); Dayal et al. (Kamyr digester); L. Ungar (polymer); Tecator AB; Coraddu et al.
(naval); De Vito et al. (air quality); Downs and Vogel, and Russell, Chiang and Braatz
(Tennessee Eastman); Petrobras, with BibMon (refinery).
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

TRAINING_SHARE = 0.7
# In the Tennessee Eastman test runs, the first row under the fault.
TEP_ONSET = 160
TEP_FAULTS = range(1, 22)


@dataclass(frozen=True)
class Case:
    name: str
    train: pd.DataFrame
    test: pd.DataFrame
    targets: list[str]
    evenly_sampled: bool = False  # whether each row follows the one before by a fixed period

    @property
    def tags(self) -> list[str]:
        return list(self.train.columns.drop(self.targets))

    @property
    def whole(self) -> pd.DataFrame:
        return pd.concat([self.train, self.test], ignore_index=True)


def _names(stem: str, count: int) -> list[str]:
    return [f"{stem}{number + 1}" for number in range(count)]


TEP_TAGS = _names("XMEAS_", 41) + _names("XMV_", 11)


def split(name: str, table: pd.DataFrame, targets: list[str], cut: int | None = None, even: bool = False) -> Case:
    table = table.astype(float)
    cut = int(TRAINING_SHARE * len(table)) if cut is None else cut
    return Case(name, table.iloc[:cut].reset_index(drop=True), table.iloc[cut:].reset_index(drop=True), targets, even)


def _matrix(path: Path, columns: list[str], skip: int = 0) -> pd.DataFrame:
    return pd.DataFrame(np.loadtxt(path, skiprows=skip), columns=columns)


def gas_turbine(folder: Path) -> Case:
    """Three years train and two test."""
    columns = ["AT", "AP", "AH", "AFDP", "GTEP", "TIT", "TAT", "TEY", "CDP", "CO", "NOX"]
    years = {year: pd.read_csv(folder / "gas_turbine" / f"gt_{year}.csv", names=columns) for year in range(2011, 2016)}
    table = pd.concat(years)
    return split("gas_turbine", table, ["CO", "NOX"], cut=len(table.loc[:2013]), even=True)


def debutanizer(folder: Path) -> Case:
    table = _matrix(folder / "debutanizer_data.txt", [*_names("u", 7), "butane"], skip=5)
    return split("debutanizer", table, ["butane"], even=True)


def sru(folder: Path) -> Case:
    return split("sru", pd.read_csv(folder / "SRU.csv", index_col=0), ["y1", "y2"], even=True)


def distillation(folder: Path) -> Case:
    return split("distillation", pd.read_csv(folder / "distillation-tower.csv", index_col=0), ["VapourPressure"])


def kamyr(folder: Path) -> Case:
    """Tags that are blank in 30% of rows or more are left out; other blanks hold the last value."""
    table = pd.read_csv(folder / "kamyr-digester.csv", index_col=0)
    table.columns = table.columns.str.strip()
    sparse = table.columns[table.isna().mean() >= 0.3]
    return split("kamyr", table.drop(columns=sparse).ffill().dropna(), ["Y-Kappa"], even=True)


def polymer(folder: Path) -> Case:
    targets = _names("y", 4)
    return split("polymer", _matrix(folder / "polymer.dat", _names("x", 10) + targets), targets, cut=41)


def tecator(folder: Path) -> Case:
    return split("tecator", pd.read_csv(folder / "tecator.csv").drop(columns=["water", "protein"]), ["fat"], cut=172)


def naval(folder: Path) -> Case:
    """The file is a designed grid in order, so its rows are shuffled before the cut."""
    targets = ["kMc", "kMt"]
    table = _matrix(folder / "naval.txt", _names("x", 16) + targets)
    return split("naval", table.take(np.random.default_rng(0).permutation(len(table))), targets)


def air_quality(folder: Path) -> Case:
    """The five metal-oxide sensors and the weather predict the reference analyser. −200 marks a missing value."""
    table = pd.read_csv(folder / "AirQualityUCI.csv", sep=";", decimal=",")
    table = table[[name for name in table if name.startswith("PT08")] + ["T", "RH", "AH", "CO(GT)"]]
    return split("air_quality", table.mask(table == -200).dropna(), ["CO(GT)"], even=True)


SOFT_SENSORS: tuple[Callable[[Path], Case], ...] = (
    gas_turbine, debutanizer, sru, distillation, kamyr, polymer, tecator, naval, air_quality,
)  # fmt: skip


def soft_sensors(folder: Path) -> list[Case]:
    return [load(folder) for load in SOFT_SENSORS]


def tep_run(folder: Path, fault: int) -> pd.DataFrame:
    """A Tennessee Eastman test run; fault 0 is normal operation."""
    return _matrix(folder / "tep" / f"d{fault:02d}_te.dat", TEP_TAGS)


def tep(folder: Path) -> Case:
    """Normal operation, with no target. The training file has one line per tag."""
    train = pd.DataFrame(np.loadtxt(folder / "tep" / "d00.dat", unpack=True), columns=TEP_TAGS)
    return Case("tep", train, tep_run(folder, 0), [], evenly_sampled=True)


def refinery(folder: Path) -> pd.DataFrame:
    """A historian's export: the tags that always hold a number, and over 500 different ones."""
    table = pd.read_csv(folder / "petrobras" / "real_process_data.csv", index_col=0)
    table = table.apply(pd.to_numeric, errors="coerce").dropna(axis=1)
    return table.loc[:, table.nunique() > 500]


def long_histories(folder: Path) -> list[tuple[str, pd.DataFrame, list[str]]]:
    """Evenly sampled tables to draw problems from, each with its name and the columns that may be the target."""
    cases = [load(folder) for load in (gas_turbine, debutanizer, sru, air_quality)]
    export, analysed = refinery(folder), ["XMEAS_29", "XMEAS_31", "XMEAS_38"]
    # Under faults 8 and 12 the feed and the cooling water vary at random. The other analysers would give targets away.
    disturbed = pd.concat([tep_run(folder, 8), tep_run(folder, 12)])
    disturbed = disturbed.drop(columns=[tag for tag in TEP_TAGS[22:41] if tag not in analysed])
    known = [(case.name, case.whole, case.targets) for case in cases]
    return [*known, ("refinery", export, list(export.columns[::9])), ("tep", disturbed, analysed)]


def lives(folder: Path) -> list[Case]:
    """About the first quarter of each history trains. The refinery's ends before its recorded fault."""
    early = ((gas_turbine(folder), 7411), (air_quality(folder), 1800), (sru(folder), 2500), (debutanizer(folder), 720))
    cases = [split(f"{case.name}-life", case.whole, case.targets, rows, even=True) for case, rows in early]
    return [*cases, split("refinery-life", refinery(folder).loc[:"2018-01-01 12:00"], [], 864, even=True)]
