"""Changing a state outside the passes over rows: for commands, lab results and a change of model."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from covary._numba.structs import Records
from covary.arrays import Floats
from covary.prediction.bias import TABLE, Bias, TargetRule
from covary.prediction.lab import Feedback, LabMemory, read_log, stored_log
from covary.state.layout import Layout
from covary.state.stored import State


def lab_parts(layout: Layout, memory: Floats, t: int) -> tuple[LabMemory, Records[Bias], Floats]:
    """One target's share of a memory, as in `Feedback`."""
    tables = layout.view(memory, "tables")["value"][t].reshape(-1, *TABLE)
    return layout.view(memory, "labs")[t, 0], layout.view(memory, "filters")[t, :], tables


class Draft:
    """A copy of a state to change in place."""

    def __init__(self, state: State, rules: Records[TargetRule]) -> None:
        self.layout, self.overrides = state.layout, state.overrides
        self.memory, self.labs = state.memory.copy(), [*state.labs]
        self._state, self._rules = state, rules

    def part(self, name: str) -> Records[Any]:
        """(keys, length)."""
        return self.layout.view(self.memory, name)

    @contextmanager
    def feedback(self, t: int) -> Iterator[Feedback]:
        own = Feedback(self._rules[t], *lab_parts(self.layout, self.memory, t), read_log(self.labs[t]))
        yield own
        self.labs[t] = self.labs[t]._replace(log=stored_log(own.log))

    def finished(self) -> State:
        """The next revision, with a memory that follows the overrides."""
        overrides, sensors, tags = self.overrides, self.part("sensors"), self.layout.parts["sensors"].keys
        sensors["out_of_service"][:, 0] = [name in overrides.out_of_service for name in tags]
        sensors["operator_offset"][:, 0] = [overrides.offsets.get(name, 0.0) for name in tags]
        self.part("labs")["frozen"][:, 0] = [name in overrides.frozen for name in self.layout.targets]
        return State(
            self.layout, self.memory, tuple(self.labs), overrides, self._state.sequence, self._state.revision + 1
        )
