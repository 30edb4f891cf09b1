"""KE's implicit use of a model: given some of the variables, solve Bx = Bg(v) for v and read the rest from g(v)."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from covary.arrays import Bools, Floats
from covary.decoder import Decoder, complete, relation
from covary_training.nlfa.network import Network

LANDMARKS = 256
STARTS = 16
SAME = 0.05  # standard deviations within which two solutions are one
MARGIN = 0.1  # share of its training range by which a factor or a solved variable may leave that range
NOISE_MULTIPLE = 4.0
LEAST_TOLERANCE = 0.01
CHUNK = 2048


@dataclass(frozen=True)
class Surface:
    """The relation among all variables, and where on it the training rows lay."""

    network: Network  # outputs: x' for every input
    landmarks: Floats  # (k, p) factors of training rows, spread evenly
    low: Floats  # (p,)
    high: Floats  # (p,)
    noise: Floats  # (m,) root mean square training residual

    @staticmethod
    def of(network: Network, z: Floats, weights: Floats) -> "Surface":
        factors = network.encode(z)
        points = network.decode(factors)
        noise = np.sqrt(np.average((z - points) ** 2, axis=0, weights=weights))
        return Surface(network, factors[:CHUNK], factors.min(axis=0), factors.max(axis=0), noise)

    def tolerance(self, known: Bools) -> float:
        """The root mean square misfit of the known variables that noise explains."""
        return max(NOISE_MULTIPLE * float(np.sqrt(np.mean(self.noise[known] ** 2))), LEAST_TOLERANCE)


def best(surface: Surface, z: Floats) -> tuple[Floats, Floats]:
    """For rows with NaN in the same columns: the factors that fit best, and their misfit."""
    known = ~np.isnan(z[0])
    points = surface.network.decode(surface.landmarks)[:, known]
    starts = min(4, len(points))
    nearest = np.vstack(
        [
            np.argpartition(cdist(z[i : i + CHUNK, known], points, "sqeuclidean"), starts - 1)[:, :starts]
            for i in range(0, len(z), CHUNK)
        ]
    )
    factors, misfits = _iterate(surface, np.repeat(z, starts, axis=0), surface.landmarks[nearest.ravel()])
    chosen = misfits.reshape(-1, starts).argmin(axis=1) + starts * np.arange(len(z))
    return factors[chosen], misfits[chosen]


def _iterate(surface: Surface, z: Floats, guesses: Floats) -> tuple[Floats, Floats]:
    """The decoder's own solve, on rows that are the known variables followed by the factors."""
    network, known = surface.network, ~np.isnan(z[0])
    given, factors = int(known.sum()), guesses.shape[1]
    margin = MARGIN * (surface.high - surface.low)
    before, after = ((given, 0), (0, 0)), ((0, 0), (0, factors))
    decoder = Decoder(
        encoder=np.pad(np.eye(factors), before),
        low=np.r_[np.zeros(given), surface.low - margin],
        high=np.r_[np.zeros(given), surface.high + margin],
        hidden=network.hidden,
        hidden_bias=network.hidden_bias,
        output=np.pad(network.output[:, known], after),
        bypass=np.pad(network.bypass[:, known], after),
        bias=np.r_[network.bias[known], np.zeros(factors)],
    )
    free = np.arange(given + factors) >= given
    rows, _ = complete(relation(decoder, np.eye(given + factors, given)), np.hstack([z[:, known], guesses]), free)
    found = np.clip(rows[:, given:], decoder.low[given:], decoder.high[given:])
    return found, np.sqrt(np.mean((network.decode(found)[:, known] - z[:, known]) ** 2, axis=1))
