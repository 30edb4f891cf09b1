"""Where nonlinear members may be believed: near the rows that they learned from."""

from dataclasses import dataclass

import numpy as np

from covary.arrays import Floats
from covary_training.numerics.onnx_builder import GraphBuilder
from covary_training.soft_sensor.basis import Centres
from covary_training.soft_sensor.members.training_set import TrainingSet

MOST_FEATURES = 24
MOST_CLUSTERS = 16
LEAST_VARIANCE = 1e-3  # of a standardised feature: a relation tighter than this is not expected to stay so
OUTPOSTS = 12  # rare rows that become centres themselves: a rare event is where a correction matters most
ROUNDS = 6
REACH = 4.0  # the novelty up to which members are believed in full


@dataclass(frozen=True)
class TrustedRegion:
    """Cluster centres, measured by the spread within clusters, so that a hole between two modes is far from both."""

    centres: Centres
    edge: float  # the squared distance that 99% of the training rows are within

    @classmethod
    def of(cls, training: TrainingSet) -> "TrustedRegion":
        picks = training.leading(MOST_FEATURES)
        x = training.pilot @ picks
        count, width = x.shape
        clusters = min(max(count // 25, 2), 2 + 2 * width, MOST_CLUSTERS)  # many along few features would be too tight
        centres = x[np.linspace(0, count - 1, clusters).astype(int)]
        metric = np.eye(width)
        for _ in range(ROUNDS):
            nearest = Centres(metric, centres).log_kernel(x).argmax(axis=1)
            labels, nearest = np.unique(nearest, return_inverse=True)
            centres = np.array([x[nearest == k].mean(axis=0) for k in range(len(labels))])
        within = x - centres[nearest]
        values, axes = np.linalg.eigh(within.T @ within / count)
        # With few rows per feature, the narrow directions look narrower than they are.
        metric = axes / np.sqrt(np.maximum(values, 0.0) + LEAST_VARIANCE + (width / count) ** 2)

        def distances() -> Floats:
            return np.asarray(-Centres(metric, centres @ metric).log_kernel(x).max(axis=1))

        edge = max(float(np.quantile(distances(), 0.99)), 1.0)
        for _ in range(OUTPOSTS):
            if (away := distances()).max() > edge:
                centres = np.vstack([centres, x[away.argmax()]])
        return cls(Centres(picks @ metric, centres @ metric), edge)

    def novelty(self, z: Floats) -> Floats:
        """1 at the edge of the data."""
        return np.asarray(-self.centres.log_kernel(z).max(axis=1) / self.edge)

    def add_trust(self, graph: GraphBuilder, z: str) -> str:
        """`trust` of the novelty, as nodes."""
        nearest, limit = graph.reduce_rows("ReduceMax", self.centres.add_log_kernel(graph, z)), [-REACH * self.edge]
        return graph.node("Div", limit, graph.node("Min", nearest, limit))


def trust(novelty: Floats) -> Floats:
    """The share of the nonlinear correction that is applied: all of it up to `REACH`, then less and less."""
    return REACH / np.maximum(novelty, REACH)
