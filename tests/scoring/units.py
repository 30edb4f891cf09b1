"""One running unit, as the service keeps it: through its stored form after every change."""

from covary import commands
from covary.frames import to_frame, to_rows
from covary.state.overrides import Command
from covary.state.stored import State


class Unit:
    def __init__(self, model):
        self.model, self.state = model, model.fresh_state()

    def keep(self, state):
        self.state = State.from_bytes(state.to_bytes())

    def score(self, frame):
        self.last, state = self.model.step(self.state, to_rows(self.model.schema, frame))
        self.keep(state)
        return self.last

    def frame(self, frame):
        return to_frame(self.model.schema, self.score(frame), frame.index, self.model.version)

    def send(self, value, time):
        outcome, state = commands.submit_lab(self.model, self.state, self.model.schema.targets[0], value, time)
        self.keep(state)
        return outcome

    def lab(self, row, error):
        return self.send(self.last.estimates[row, 0, 1] + error, self.last.times[row])

    def order(self, action, name, value=None):
        command = Command(action=action, name=name, value=value, who="shift A", when=1000.0)
        self.keep(commands.apply(self.model, self.state, command))

    @property
    def summary(self):
        return commands.lab_summary(self.model, self.state)[0]
