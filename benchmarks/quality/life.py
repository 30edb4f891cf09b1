"""A model trained on the start of a plant's history lives through the rest, beside the linear filter and lagged PLS."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from benchmarks import peers
from benchmarks.datasets import Case
from benchmarks.linear_filter import LinearFilter
from benchmarks.quality.alerts import GRACE_ROWS, flagged, well_backed_tags
from benchmarks.quality.estimates import LAB_DELAY, by_set, covered, estimates, with_sparse_lab
from benchmarks.quality.faults import FAULT_ROWS, blame, suspect_sets
from covary import Model

ACCEPT_AFTER = 200  # an engineer accepts whatever has stood for so many rows
SIZE = 2.0  # of a step, and of a drift at its end, in standard deviations
DRIFT_ROWS, CAUGHT_ROWS = 1000, 50
FEWEST_GOOD = 100  # rows in a quarter, for their coverage to count

Score = Callable[[pd.DataFrame], pd.DataFrame]


def _late_faults(case: Case, score: Score) -> dict[str, float]:
    """A quiet monitor may just be deaf, so tags step at three ages, and drift at the end."""
    clean, steps, drifts = case.test[case.tags], [], []
    untouched = score(clean)
    for k, tag in enumerate(well_backed_tags(case)):
        size = (-SIZE if k % 2 else SIZE) * case.train[tag].std()
        for end in np.linspace(len(clean) / 2, len(clean), 3).astype(int):
            onset = end - FAULT_ROWS
            out = score(clean.assign(**{tag: clean[tag] + size * (clean.index >= onset)})[:end])
            steps.append(blame(out[onset + GRACE_ROWS :], untouched, {tag})["named"].mean())
        ramp = np.interp(clean.index, [len(clean) - DRIFT_ROWS, len(clean) - 1], [0, size])
        named = blame(score(clean.assign(**{tag: clean[tag] + ramp}))[-DRIFT_ROWS:], untouched, {tag})["named"]
        news = [tag not in suspects for suspects in suspect_sets(untouched[-DRIFT_ROWS:])]
        drifts.append((named & np.array(news)).sum() >= CAUGHT_ROWS)
    return {"step named": pd.Series(steps, dtype=float).mean(), "drift caught": pd.Series(drifts, dtype=float).mean()}


def _noise(out: pd.DataFrame) -> dict[str, float]:
    alerting = out["collinearity_alert"] | out["extrapolation_alert"]
    return {"flagged": flagged(out).mean(), "raised": 1000 * (alerting & ~alerting.shift(fill_value=False)).mean()}


def _impossible(case: Case, out: pd.DataFrame) -> int:
    """Corrected values that lie a whole training range beyond anything that the tag ever read."""
    seen, reach = case.whole[case.tags].to_numpy(), np.ptp(case.train[case.tags].to_numpy(), axis=0)
    corrected = out[[f"{tag}.corrected" for tag in case.tags]].to_numpy()
    return int((np.abs(corrected - corrected.clip(seen.min(axis=0), seen.max(axis=0))) > reach).sum())


def _estimate(case: Case, target: str, attended: pd.DataFrame, alone: pd.DataFrame) -> dict[str, float]:
    truth = case.test[target]
    peer = peers.with_bias(peers.pls(case, target, lagged=True)[0], with_sparse_lab(case)[target], LAB_DELAY)
    inside = covered(alone, case, target)[alone[f"{target}.status"] == "good"]
    quarters = inside.groupby(4 * inside.index // len(alone))
    return {
        "error": peers.rms(estimates(attended, case, target) - truth) / peers.rms(peer - truth),
        "good": (attended[f"{target}.status"] == "good").mean(),
        "coverage alone": quarters.mean()[quarters.size() >= FEWEST_GOOD].min(),
    }


def life(pairs: list[tuple[Case, Model]]) -> pd.DataFrame:
    monitors, targets, impossible = {}, {}, 0
    for case, model in pairs:
        score, peer = partial(model.score, accept_after=ACCEPT_AFTER), LinearFilter(case)
        attended = score(with_sparse_lab(case), lab_delay=LAB_DELAY if case.targets else None)
        alone = model.score(case.test[case.tags])  # with no engineer and no lab
        monitors[case.name, "covary"] = _noise(attended) | _late_faults(case, score)
        monitors[case.name, "filter"] = _noise(peer.score(case.test)) | _late_faults(case, peer.score)
        targets |= {(case.name, target): _estimate(case, target, attended, alone) for target in case.targets}
        impossible += _impossible(case, alone)
    table = pd.DataFrame(monitors).T
    print(f"A plant's life; alerts raised are per 1,000 rows\n{table.round(3).to_string()}\n")
    plants = table.groupby(level=1)
    figures = {
        "life: rows flagged, mean": plants["flagged"].mean(),
        "life: rows flagged, median": plants["flagged"].median(),
        "life: alerts per 1,000 rows": plants["raised"].mean(),
        "life: late step named": plants["step named"].mean(),
        "life: slow drift caught": plants["drift caught"].mean(),
    }
    own = {"life: impossible corrected values": impossible}
    if targets:
        table = pd.DataFrame(targets).T
        print(f"Its estimates; the error is over that of lagged PLS with a lab bias\n{table.round(3).to_string()}\n")
        own |= {
            "life: error / lagged PLS with bias": by_set(table["error"]),
            "life: the same, worst": table["error"].max(),
            "life: good estimates": table["good"].mean(),
            "life: their coverage with no lab, worst": table["coverage alone"].min(),
        }
    return pd.DataFrame(figures).join(pd.DataFrame(own, ["covary"]))
