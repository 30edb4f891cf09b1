"""Linear projections that go before MARS: principal components (DU section 3.1) and PLS (DU section 5)."""

from dataclasses import dataclass

import numpy as np

from covary.arrays import Floats
from covary_training.mars.sample import Sample

# Directions with less than this share of the leading one's variance are exact dependencies plus rounding.
NULL_VARIANCE = 1e-13


@dataclass(frozen=True)
class Projection:
    mean: Floats  # (tags,)
    scale: Floats  # (tags,)
    loadings: Floats  # (tags, components): unit vectors that weigh the standardised tags

    @property
    def matrix(self) -> Floats:
        """From centred engineering units to components."""
        return self.loadings / self.scale[:, None]

    def apply(self, x: Floats) -> Floats:
        return (x - self.mean) @ self.matrix


def correlations(scores: Floats, sample: Sample) -> Floats:
    weighted = scores * np.sqrt(sample.weights / sample.size)
    return np.asarray(weighted @ weighted.T)


def principal_directions(correlation: Floats, count: int | None) -> Floats:
    """Eigenvectors by falling variance: all that have any, or the first `count`."""
    variances, directions = np.linalg.eigh(correlation)
    rank = max(int((variances > NULL_VARIANCE * variances[-1]).sum()), 1)
    return oriented(directions[:, ::-1][:, : min(rank, count or rank)])


def pls_directions(correlation: Floats, cross: Floats, count: int) -> Floats:
    """Weights of up to `count` uncorrelated PLS scores, from the tags' covariance with the targets (tags, targets)."""
    directions: list[Floats] = []
    deflation = np.eye(len(correlation))
    floor = NULL_VARIANCE * np.linalg.norm(cross)
    for _ in range(min(count, len(correlation))):
        left, strengths, _ = np.linalg.svd(cross, full_matrices=False)
        direction = deflation @ left[:, 0]
        covariance = correlation @ direction
        variance = direction @ covariance
        if strengths[0] <= floor or variance <= NULL_VARIANCE * len(correlation) * (direction @ direction):
            break
        directions.append(direction)
        cross = cross - np.outer(covariance, direction @ cross) / variance
        deflation -= np.outer(direction, covariance @ deflation) / variance
    return oriented(np.column_stack(directions)) if directions else principal_directions(correlation, count)


def oriented(directions: Floats) -> Floats:
    """Unit length, with the first of the large weights positive (the very largest can be a tie)."""
    sizes = np.abs(directions)
    leading = directions[(sizes > 0.999 * sizes.max(axis=0)).argmax(axis=0), np.arange(directions.shape[1])]
    return np.asarray(directions * np.sign(leading) / np.linalg.norm(directions, axis=0))
