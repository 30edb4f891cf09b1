"""The models that have served a unit before, so that a change back to one of them loses nothing."""

import numpy as np

from covary.prediction import archive, lab
from covary.prediction.bias import MEAN, SLOW, Bias
from covary.state.draft import Draft, lab_parts
from covary.state.layout import Layout
from covary.state.memory import OVERLAP_ROWS
from covary.state.overrides import Former, FormerTarget
from covary.state.rebasing import centre, standing
from covary.state.stored import State

FORMER_MODELS, RECENT_ROWS = 4, 4 * OVERLAP_ROWS


def just_served(draft: Draft, former: Former) -> bool:
    """As between replicas on two versions."""
    return bool(draft.part("newest")[0, 0].rows - former.until <= RECENT_ROWS)


def remember(state: State, draft: Draft, shifts: dict[str, float]) -> None:
    """Add the outgoing model to the former ones, whose levels follow the `shifts` that the targets have made."""
    old, new, overrides = state.layout, draft.layout, state.overrides
    targets = {}
    for t, name in enumerate(old.targets):
        _, filters, tables = lab_parts(old, state.memory, t)
        memory = lab.LabMemory.like(old.view(state.memory, "labs"))[t, 0]
        if name not in new.targets:
            centre(memory, archive.unpacked(state.labs[t], old.prediction_fields))
        now = standing(memory, Bias.like(filters), tables)
        bias = now.bias if now.bias or memory.frozen else None
        apart = np.ptp(tables[: len(tables) // 2, MEAN, SLOW])
        targets[name] = FormerTarget(bias=bias, doubt=now.doubt, apart=apart, tick=memory.tick, level=0.0)
    until = draft.part("newest")[0, 0].rows
    outgoing = Former(fit=old.fit, until=until, offsets=overrides.offsets, absorbed=overrides.absorbed, targets=targets)

    def moved(name: str, was: FormerTarget) -> FormerTarget:
        comparable = name in shifts and old.targets[name] == new.targets[name]
        level = was.level - shifts[name] if comparable and was.level is not None else None
        return was.model_copy(update={"level": level})

    former = [
        each.model_copy(update={"targets": {name: moved(name, was) for name, was in each.targets.items()}})
        for each in (*overrides.former, outgoing)
        if each.fit != new.fit
    ]
    draft.overrides = draft.overrides.model_copy(update={"former": tuple(former[-FORMER_MODELS:])})


def take_back_targets(draft: Draft, old: Layout, back: Former | None) -> None:
    """Those that the last model lacked. A bias holds only for its own model, so with any other it is lost."""
    overrides, lost = draft.overrides, set()
    for t, name in enumerate(draft.layout.targets):
        last = next((each for each in reversed(overrides.former) if name in each.targets), None)
        if name in old.targets or last is None or (bias := last.targets[name].bias) is None:
            continue
        if last is back:
            with draft.feedback(t) as own:
                lab.change_bias(own, lab.SET, bias)
                lab.change_bias(own, lab.SWAP, last.targets[name].doubt + last.targets[name].apart ** 2)
        else:
            lost.add(name)
    if lost:
        confirmed = set(overrides.confirmed if overrides.state_lost else draft.layout.targets) - lost
        draft.overrides = overrides.model_copy(update={"state_lost": True, "confirmed": tuple(sorted(confirmed))})
