"""Time to a held-out error: NLFA against the same network in PyTorch on the CPU.

    python -m benchmarks.nlfa [--threads N] [--seeds N]

PyTorch gets the same standardised rows, the same linear start for the encoder and the bypass, and the weight decay
that NLFA found. It runs L-BFGS, and Adam at two learning rates. The goal is the lowest held-out error that any of
them ever shows, plus 1%. PyTorch's time is the training time of whichever gets there first. NLFA's is that of a whole
`fit`, with the smallest `max_iter` of a ladder that gets there. The ratio is the median over seeds.
Adam comes that close only as its schedule ends, so the ratio at a 10% margin is printed too.
"""

import os
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import click
import numpy as np
import torch
from sklearn.datasets import make_friedman1

from covary.arrays import Floats
from covary_training.nlfa import NLFA

BAR = 3.0
MARGINS = (0.01, 0.10)  # the bar applies to the first
HELD_OUT = 5000
LADDER = (2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 100, 150, 200, 300, 500)
CHECKS = 100  # of the held-out error, per PyTorch run
LBFGS_STEPS = 1000
ADAM_STEPS = 10_000
ADAM_BATCH = 512


@dataclass(frozen=True)
class Task:
    name: str
    factors: int
    nodes: int
    rows: Callable[[int, int], tuple[Floats, Floats | None]]

    def model(self, seed: int) -> NLFA:
        return NLFA(self.factors, self.nodes, association="bottleneck", random_state=seed)


def curved_plant(rows: int, seed: int) -> tuple[Floats, None]:
    """Twenty tags that depend on three hidden states, linearly and through squares and products."""
    rng = np.random.default_rng(seed)
    linear, quadratic = rng.standard_normal((3, 20)), 0.3 * rng.standard_normal((9, 20))
    states = rng.uniform(-1.5, 1.5, (rows, 3))
    products = (states[:, :, None] * states[:, None]).reshape(rows, 9)
    return states @ linear + products @ quadratic + 0.05 * rng.standard_normal((rows, 20)), None


def friedman(rows: int, seed: int) -> tuple[Floats, Floats]:
    x, y = make_friedman1(rows, 10, noise=1.0, random_state=seed)
    return x, y[:, None]


TASKS = (Task("autoassociative, 20 tags", 3, 12, curved_plant), Task("Friedman 1, 10 inputs", 5, 10, friedman))


class Peer(torch.nn.Module):
    def __init__(self, linear: NLFA, nodes: int) -> None:
        super().__init__()
        encoder, bypass = linear.network_.encoder, linear.network_.bypass
        self.encoder = torch.nn.Parameter(torch.tensor(encoder, dtype=torch.float32))
        self.bypass = torch.nn.Parameter(torch.tensor(bypass, dtype=torch.float32))
        self.hidden = torch.nn.Linear(len(bypass), nodes)
        self.output = torch.nn.Linear(nodes, bypass.shape[1])

    def forward(self, z: torch.Tensor, clipped: torch.Tensor | None = None) -> torch.Tensor:
        """Training rows lie within their own range, so only held-out rows need the clipped copy."""
        factors = z @ self.encoder
        fed = factors if clipped is None else clipped @ self.encoder
        outputs: torch.Tensor = factors @ self.bypass + self.output(torch.tanh(self.hidden(fed)))
        return outputs


def lbfgs(peer: Peer, z: torch.Tensor, targets: torch.Tensor, decay: float) -> Iterator[None]:
    optimiser = torch.optim.LBFGS(
        peer.parameters(),
        max_iter=LBFGS_STEPS // CHECKS,
        history_size=20,
        line_search_fn="strong_wolfe",
        tolerance_grad=0.0,
        tolerance_change=0.0,
    )

    def closure() -> torch.Tensor:
        optimiser.zero_grad()
        loss = torch.nn.functional.mse_loss(peer(z), targets)
        loss = loss + decay * torch.nn.utils.parameters_to_vector(peer.parameters()).square().sum()
        torch.autograd.backward(loss)
        return loss

    for _ in range(CHECKS):
        optimiser.step(closure)  # type: ignore[no-untyped-call]
        yield


def adam(peer: Peer, z: torch.Tensor, targets: torch.Tensor, decay: float, rate: float) -> Iterator[None]:
    optimiser = torch.optim.Adam(peer.parameters(), lr=rate, weight_decay=2.0 * decay, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, CHECKS)
    for _ in range(CHECKS):
        for _ in range(ADAM_STEPS // CHECKS):
            batch = torch.randint(len(z), (ADAM_BATCH,)) if len(z) > ADAM_BATCH else slice(None)
            optimiser.zero_grad()
            torch.autograd.backward(torch.nn.functional.mse_loss(peer(z[batch]), targets[batch]))
            optimiser.step()
        schedule.step()
        yield


PEERS: dict[str, Callable[..., Iterator[None]]] = {
    "L-BFGS": lbfgs,
    "Adam 0.03": partial(adam, rate=0.03),
    "Adam 0.01": partial(adam, rate=0.01),
}


@dataclass(frozen=True)
class Race:
    goal: float
    winner: str
    theirs: float  # seconds
    ours: float  # seconds; infinite if the goal was never reached
    final: float  # NLFA's held-out error at default settings


def race(task: Task, rows: int, seed: int, threads: set[int]) -> list[Race]:
    x, y = task.rows(rows + HELD_OUT, seed)
    training = x[:rows], None if y is None else y[:rows]
    linear = task.model(seed).set_params(n_hidden=0).fit(*training)
    default = task.model(seed).fit(*training)  # also compiles
    z = (x - linear.mean_) / linear.scale_
    outputs = z if y is None else (y - linear.target_mean_) / linear.target_scale_
    clipped = np.clip(z[rows:], linear.network_.low, linear.network_.high)
    inputs, targets, bounded = (torch.tensor(values, dtype=torch.float32) for values in (z, outputs, clipped))

    def error(model: NLFA) -> float:
        return float(np.sqrt(np.mean((model.network_.apply(z[rows:]) - outputs[rows:]) ** 2)))

    checks = []  # (seconds, held-out error, optimiser)
    for count in threads:
        torch.set_num_threads(count)
        for name, optimise in PEERS.items():
            torch.manual_seed(seed)
            peer, spent = Peer(linear, task.nodes), 0.0
            steps = optimise(peer, inputs[:rows], targets[:rows], default.alpha_ / outputs[:rows].size)
            began = time.perf_counter()
            for _ in steps:
                spent += time.perf_counter() - began
                with torch.no_grad():
                    misses = peer(inputs[rows:], bounded) - targets[rows:]
                checks.append((spent, float(misses.square().mean().sqrt()), name))
                began = time.perf_counter()

    def at(margin: float) -> Race:
        goal = (1.0 + margin) * float(np.nanmin([check[1] for check in checks]))
        theirs, _, winner = min(check for check in checks if check[1] <= goal)
        for iterations in LADDER:
            began = time.perf_counter()
            model = task.model(seed).set_params(max_iter=iterations).fit(*training)
            ours = time.perf_counter() - began
            if error(model) <= goal:
                return Race(goal, winner, theirs, ours, error(default))
        return Race(goal, winner, theirs, np.inf, error(default))

    return [at(margin) for margin in MARGINS]


@click.command(help=__doc__)
@click.option("--threads", default=os.cpu_count(), help="PyTorch runs on one thread and on this many.")
@click.option("--seeds", default=3, type=click.IntRange(1))
def main(threads: int, seeds: int) -> None:
    short = False
    for task in TASKS:
        for rows in (500, 20_000):
            click.echo(f"{task.name}, {rows} rows")
            races = [race(task, rows, seed, {1, threads}) for seed in range(seeds)]
            for seed, (close, _) in enumerate(races):
                click.echo(
                    f"  seed {seed}: RMSE {close.goal:.4f} by {close.winner:9} in {close.theirs:.3f} s, "
                    f"by NLFA in {close.ours:.3f} s; NLFA's default ends at {close.final:.4f}"
                )
            ratio, loose = np.median([[each.theirs / each.ours for each in pair] for pair in races], axis=0)
            short |= bool(ratio < BAR)
            verdict = "SHORT" if ratio < BAR else "met"
            click.echo(f"  {ratio:.1f}x sooner, bar {BAR:g}x: {verdict} ({loose:.1f}x at a 10% margin)")
    sys.exit(short)


if __name__ == "__main__":
    main()
