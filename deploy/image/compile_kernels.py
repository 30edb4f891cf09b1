"""Fill numba's cache with every kernel that serving needs. The argument is any bundle that has a target."""

import sys

import numpy as np

import covary
from covary import commands
from covary.rows import Rows
from covary.state.layout import Layout
from covary.state.overrides import Command
from covary_service.history.recording import Recorder

model = covary.load(sys.argv[1])
target = model.schema.targets[0]
rows = Rows(np.tile([tag.typical for tag in model.manifest.tags], (3, 1)))
results, state = model.step(model.fresh_state(), rows)
sampled_at = float(results.times[0])
_, state = commands.submit_lab(model, state, target, float(results.estimates[0, 0, 0]), sampled_at)
commands.lab_summary(model, state)
Recorder(model, 1.0)
for action, value in ("retract_lab", sampled_at), ("freeze_bias", None):
    state = commands.apply(model, state, Command(action=action, name=target, who="build", when=0.0, value=value))
after = commands.apply(model, state, Command(action="accept_normal", name="", who="build", when=0.0))
commands.tag_changes(model, state, after)

# A change of model, from one that kept no history of the first tag.
other = Layout(**state.layout.model_dump() | dict.fromkeys(("version", "predictor"), "other"))
other.view(state.memory, "history")["value"][0] = np.nan
model.adopt(state._replace(layout=other))
