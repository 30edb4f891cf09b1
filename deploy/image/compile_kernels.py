"""Fill numba's cache with every kernel that serving needs. The argument is any bundle that has a target."""

import sys

import covary
from covary import commands

model = covary.load(sys.argv[1])  # its self-test scores rows
_, state = commands.submit_lab(model, model.fresh_state(), model.schema.targets[0], value=0.0, sampled_at=0.0)
commands.lab_summary(model, state)
