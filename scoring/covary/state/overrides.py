"""Operators' commands, and what they have left in force."""

from typing import Literal

from covary.bundle.manifest import FrozenModel

LOG_LENGTH = 50
AUTOMATIC = "covary"  # `Command.who` of the commands that no person gave

Action = Literal[
    "take_out",
    "return",
    "accept_offset",
    "set_bias",
    "freeze_bias",
    "unfreeze_bias",
    "reset_bias",
    "retract_lab",
    "confirm",
    "accept_normal",
    "undo_accept",
]


class Command(FrozenModel):
    """An operator's order. `name` is a tag for the first three actions, a target for the next five, else empty."""

    action: Action
    name: str
    who: str
    when: float  # seconds since 1970, like every time here
    value: float | None = None  # take_out: its expiry; accept_offset, set_bias: the amount; retract_lab: sampling time
    note: str = ""


class FormerTarget(FrozenModel):
    """How one target stood when a model was replaced."""

    bias: float | None  # of the grade that was running; None if there was none to keep
    apart: float  # how far the grades' biases differed
    doubt: float
    tick: float
    level: float | None  # how much higher that model predicts than the present one; None if that is not known


class Former(FrozenModel):
    """A model that has served the unit, for a change back to it."""

    fit: str  # see `covary.state.layout.Layout.fit`
    until: float  # `covary.prediction.lag_errors.Newest.rows` when it was replaced
    offsets: dict[str, float]
    absorbed: dict[str, float]
    targets: dict[str, FormerTarget]


class Overrides(FrozenModel):
    """What operators have ordered. It is kept by name, so that it outlives a change of model."""

    out_of_service: dict[str, float] = {}  # tag -> expiry
    offsets: dict[str, float] = {}  # tag -> how much higher it now reads than in training
    absorbed: dict[str, float] = {}  # tag -> accepted offset that the present model has learned, kept for a rollback
    accepted_at: dict[str, float] = {}  # tag -> when its offset was accepted, by the rows' clock if they have one
    former: tuple[Former, ...] = ()  # oldest first
    frozen: tuple[str, ...] = ()  # targets whose bias is held
    log: tuple[Command, ...] = ()  # the latest commands, oldest first
    state_lost: bool = False  # until an operator confirms the unit, or the lab has confirmed every target
    confirmed: tuple[str, ...] = ()  # the targets that it has confirmed since the loss

    def after(self, command: Command) -> "Overrides":
        outages, offsets, frozen = dict(self.out_of_service), dict(self.offsets), set(self.frozen)
        name, action = command.name, command.action
        if action == "take_out":
            outages[name] = command.value or 0.0
        elif action == "return":
            del outages[name]
        elif action == "accept_offset":
            offsets[name] = command.value or 0.0
        elif action in ("freeze_bias", "unfreeze_bias"):
            frozen = frozen | {name} if action == "freeze_bias" else frozen - {name}
        offsets = {tag: offset for tag, offset in offsets.items() if offset}
        log = (*self.log, command)[-LOG_LENGTH:]
        changed = {"out_of_service": outages, "offsets": offsets, "frozen": tuple(sorted(frozen)), "log": log}
        return self.model_copy(update=changed | ({"state_lost": False, "confirmed": ()} if action == "confirm" else {}))

    def with_offset(self, tag: str, offset: float, absorbed: float) -> "Overrides":
        both = {"offsets": self.offsets | {tag: offset}, "absorbed": self.absorbed | {tag: absorbed}}
        return self.model_copy(update={name: {k: v for k, v in own.items() if v} for name, own in both.items()})

    def accepting(self, tag: str, offset: float, row_time: float | None, now: float) -> "Overrides":
        """With a tag's total offset. It is dated by the rows' clock if they have one, for comparing with training."""
        dates = self.accepted_at | {tag: float(now if row_time is None else row_time)}
        return self.with_offset(tag, offset, self.absorbed.get(tag, 0.0)).model_copy(update={"accepted_at": dates})


NO_OVERRIDES = Overrides()
