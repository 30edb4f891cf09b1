"""A table as the engineer and the rules have settled it."""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pandas as pd

from covary.arrays import Bools, Floats
from covary.bundle.manifest import MAX_TAGS, LabRule, Role, Tag
from covary.expressions import Expression
from covary.frames import level_text
from covary.names import listing, match
from covary_tables import Table
from covary_tables.interleaving import refuse_interleaved
from covary_tables.options import span_seconds
from covary_training.commissioning import patterns, roles
from covary_training.commissioning.periods import sampling_period, usable_rows
from covary_training.commissioning.roles import Proposal
from covary_training.commissioning.targets import lab_results
from covary_training.commissioning.units import Units
from covary_training.config import Config, TagConfig
from covary_training.findings import Finding

LEAST_ROWS = 20
SMALLEST, LARGEST = 1e-50, 1e50  # beyond these, products of squares underflow or overflow


@dataclass(frozen=True, kw_only=True)
class PlantHistory:
    table: Table
    units: Units
    config: Config  # with every name spelt as in the table
    usable: Bools  # (n,) running, not excluded, and recorded
    period: float | None
    regular: bool  # consecutive rows are one step apart
    proposals: dict[str, Proposal]  # for every column but the targets
    tags: tuple[Tag, ...]  # needed online; what the monitor learns is not filled in yet
    rules: tuple[LabRule, ...]
    results: Floats  # (n, t) on the rows where they were sampled
    intervals: dict[str, float]  # rows per stored point, for the tags that the historian interpolated
    findings: tuple[Finding, ...]


def commission(table: Table, config: Config, units: Units) -> PlantHistory:
    if units.column is None:
        refuse_interleaved(table.frame, {name for name, given in config.tags.items() if given.role}, config.targets)
    frame, config = table.frame, _with_table_names(config, list(table.frame.columns))
    others = frame[[name for name in frame.columns if name not in config.targets]]
    if others.shape[1] == 0:
        raise ValueError("the table has no column besides the targets")
    usable, findings = usable_rows(frame, config)
    if usable.sum() < LEAST_ROWS:
        raise ValueError(f"training needs at least {LEAST_ROWS} usable rows; there are {usable.sum()} of {len(frame)}")

    for name in config.targets:
        _require_computable(frame[name][usable], "Rescale it.")
    rules, results, traces = [], np.empty((len(frame), len(config.targets))), []
    for t, (name, given) in enumerate(config.targets.items()):
        rule, results[:, t], parked, found = lab_results(
            frame, usable, units, name, given, table.sentinels.get(name, ())
        )
        rules.append(rule)
        traces.append(roles.TargetTrace(name, frame[name].to_numpy()[usable], parked[usable]))
        findings += found
    proposals = _settled(roles.propose(others, usable, traces), config, others, usable)
    findings += _role_findings(proposals)

    deciding = {match(word, proposals) for word in Expression(config.running or "0").names}
    tags, intervals = [], dict[str, float]()
    for name, proposal in proposals.items():
        if proposal.role not in ("lab", "ignored"):
            _require_computable(frame[name][usable], "Rescale it, or leave it out with --ignore.")
            tag, interval = _tag(table, usable, name, proposal, config.tags.get(name, TagConfig()), name in deciding)
            tags.append(tag)
            intervals |= {name: interval} if interval else {}
    if not 0 < len(tags) <= MAX_TAGS:
        raise ValueError(
            f"a model takes 1 to {MAX_TAGS:,} tags, and {len(tags):,} are left; set their roles in a config"
        )
    period, timed = sampling_period(frame), isinstance(frame.index, pd.DatetimeIndex)
    if timed and period is None:
        findings.append(Finding("note", "irregular", "Rows are unevenly spaced, so lags and gap checks are off."))
    if intervals:
        slowest = sorted(intervals, key=intervals.__getitem__, reverse=True)
        shown = listing(f"{name} (every {intervals[name]:.0f} rows)" for name in slowest)
        text = f"The historian drew straight lines between stored points of {len(slowest)} tags: {shown}. "
        text += "Their noise and frozen limits allow for that, and they have no spike limit."
        findings.append(Finding("note", "interpolated", text, tuple(slowest)))
    return PlantHistory(
        table=table,
        units=units,
        config=config,
        usable=usable,
        period=period,
        regular=period is not None or not timed,
        proposals=proposals,
        tags=tuple(tags),
        rules=tuple(rules),
        results=results,
        intervals=intervals,
        findings=tuple(findings),
    )


def _require_computable(column: pd.Series, advice: str) -> None:
    if pd.api.types.is_float_dtype(column) and len(sizes := (sizes := np.abs(column.to_numpy()))[sizes > 0]):
        if sizes.max() < SMALLEST:
            raise ValueError(
                f"the values of {column.name!r} are too small to compute with: under {SMALLEST:g}. {advice}"
            )
        if 2 * (sizes > LARGEST).sum() > len(sizes):
            raise ValueError(f"the values of {column.name!r} are too large to compute with: over {LARGEST:g}. {advice}")


def _with_table_names(config: Config, columns: list[str]) -> Config:
    targets = {
        match(name, columns, "target"): given.model_copy(
            update={"gains": {match(tag, [*columns, *config.calculated]): sign for tag, sign in given.gains.items()}}
        )
        for name, given in config.targets.items()
    }
    tags = {match(name, columns): given for name, given in config.tags.items()}
    if both := set(targets) & set(tags):
        raise ValueError(f"{listing(sorted(both))} cannot be both a target and a tag with a role")
    if taken := set(config.calculated) & set(columns):
        raise ValueError(f"calculated tag {listing(sorted(taken))} has the name of a column")
    live = [given.live_name for name, given in tags.items() if given.live_name not in (None, name)]
    if clashes := {str(name) for name in live if live.count(name) > 1 or name in columns}:
        raise ValueError(f"live name {listing(sorted(clashes))} would stand for two tags")
    return config.model_copy(update={"targets": targets, "tags": tags})


def _settled(proposals: dict[str, Proposal], config: Config, frame: pd.DataFrame, usable: Bools) -> dict[str, Proposal]:
    """The engineer's word overrides the rules, and a tag that a formula reads is needed online."""
    for name, given in config.tags.items():
        proposal = proposals[name]
        if given.role:
            kept = proposal.kind if proposal.kind == "cycling" else "given"
            proposal = Proposal(given.role, kept, "has the role that it was given", categorical=proposal.categorical)
        proposals[name] = proposal if given.categorical is None else replace(proposal, categorical=given.categorical)
    for formula in filter(None, [config.running, *config.calculated.values()]):
        for name in (match(word, proposals) for word in Expression(formula).names):
            if proposals[name].role in ("lab", "ignored"):
                if proposals[name].kind == "given":
                    raise ValueError(f"{formula!r} reads {name!r}, which is not sent online; give it another role")
                proposals[name] = replace(proposals[name], role="monitor", kind="formula", why="is read by a formula")
    for name, proposal in proposals.items():
        unfit = pd.api.types.is_datetime64_any_dtype(frame[name]) or frame[name][usable].isna().all()
        if unfit and proposal.role not in ("lab", "ignored"):
            raise ValueError(f"{name!r} has no numbers on the rows that are learned from, so it cannot be a tag")
    return proposals


def _role_findings(proposals: dict[str, Proposal]) -> list[Finding]:
    return [
        Finding(
            p.level, p.kind, f"{listing(names, 12)}: {'each ' * (len(names) > 1)}{p.why}. Role: {p.role}.", tuple(names)
        )
        for p, names in roles.columns_by_proposal(proposals).items()
        if p.kind != "given"
    ]


def _tag(
    table: Table, usable: Bools, name: str, proposal: Proposal, given: TagConfig, decides: bool
) -> tuple[Tag, float | None]:
    column, known = table.frame[name][usable], dict[str, Any]()
    if proposal.categorical or isinstance(column.dtype, pd.CategoricalDtype):
        seen = table.frame[name] if decides else column  # the running condition must know its stopped levels too
        known["levels"] = tuple(level_text(level) for level in sorted(seen.dropna().unique()))
        if len(known["levels"]) > roles.MOST_LEVELS:
            raise ValueError(
                f"categorical tag {name!r} has {len(known['levels'])} levels; the most is {roles.MOST_LEVELS}"
            )
    values = roles.numbers(column)
    drawn = None if known or proposal.role == "setpoint" else patterns.interpolation(values)
    if drawn:
        frozen = max(round(10 * drawn[0]), 3 * patterns.longest_still(values))
        known = {
            "frozen_rows": frozen,
            "spike": None,
            "step": None,
            "hidden_noise": drawn[1] / float(np.nanstd(values)),
        }
    if given.frozen_rows is not None:
        known["frozen_rows"] = given.frozen_rows or None
    low, high = given.range or (None, None)
    tag = Tag(
        name=name,
        live_name=given.live_name,
        engineering_unit=given.engineering_unit or table.units.get(name, ""),
        role=cast(Role, proposal.role),
        instrument_low=low,
        instrument_high=high,
        sentinels=(*table.sentinels.get(name, ()), *given.sentinels),
        max_age=span_seconds(given.max_age) if given.max_age else None,
        **known,
    )
    return tag, drawn[0] if drawn else None
