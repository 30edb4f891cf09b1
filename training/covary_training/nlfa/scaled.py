"""A network in engineering units: the rows' standardisation, and what was learned from them."""

from dataclasses import dataclass, replace

import numpy as np

from covary.arrays import Floats
from covary_training.nlfa.network import Network
from covary_training.nlfa.target_weighting import train_balanced
from covary_training.nlfa.training import FitSettings, train
from covary_training.numerics.onnx_builder import GraphBuilder
from covary_training.numerics.rows import distinct_rows, standardise


@dataclass(frozen=True)
class ScaledNetwork:
    network: Network  # outputs: the targets, then x' if it reconstructs
    mean: Floats  # (m,) of its inputs
    scale: Floats
    target_mean: Floats  # (targets,) of those that it predicts
    target_scale: Floats

    @property
    def reconstruction(self) -> Network:
        return self.network.columns(slice(-len(self.mean), None))

    @property
    def widths(self) -> dict[str, int]:
        """The results that `add_to` can give, in order."""
        targets, inputs = len(self.target_mean), len(self.mean)
        rebuilt = inputs * (len(self.network.bias) > targets)
        return {name: n for name, n in (("prediction", targets), ("corrected", rebuilt), ("residual", rebuilt)) if n}

    def standardised(self, x: Floats) -> Floats:
        return (x - self.mean) / self.scale

    def add_to(self, graph: GraphBuilder, x: str, *, only_factors: bool = False) -> dict[str, str]:
        """The values of `widths`, or of "factors"."""
        z = graph.node("Div", graph.node("Sub", x, self.mean[None]), self.scale[None])
        factors, nodes = _layers(graph, self.network, z)
        if only_factors:
            return {"factors": factors}

        def decoded(network: Network, mean: Floats, scale: Floats) -> str:
            linear = graph.node("Gemm", factors, network.bypass * scale, network.bias * scale)
            centred = linear if nodes is None else graph.node("Gemm", nodes, network.output * scale, linear)
            return graph.node("Add", centred, mean[None])

        results = {}
        if targets := len(self.target_mean):
            results["prediction"] = decoded(self.network.columns(slice(targets)), self.target_mean, self.target_scale)
        if "corrected" in self.widths:
            results["corrected"] = decoded(self.reconstruction, self.mean, self.scale)
            results["residual"] = graph.node("Sub", x, results["corrected"])
        return results


def _layers(graph: GraphBuilder, network: Network, z: str) -> tuple[str, str | None]:
    """The factors, and the nodes' outputs if any has a weight."""
    factors = graph.node("MatMul", z, network.encoder)
    if not network.output.any():
        return factors, None
    clipped = graph.clip(z, network.low[None], network.high[None])
    fed = graph.node("MatMul", clipped, network.encoder)
    if network.front.size:
        front_nodes = graph.node("Tanh", graph.node("Gemm", clipped, network.front, network.front_bias))
        front_factors = graph.node("MatMul", front_nodes, network.front_output)
        factors, fed = graph.node("Add", factors, front_factors), graph.node("Add", fed, front_factors)
    return factors, graph.node("Tanh", graph.node("Gemm", fed, network.hidden, network.hidden_bias))


def standard_rows(table: Floats, weights: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """The distinct rows' standard scores and weights, and the columns' means and scales."""
    rows, weights = distinct_rows([table], weights)
    z, mean, scale = standardise(table[rows] + 0.0, weights)  # -0.0 becomes 0.0
    return z, weights, mean, scale


def fit_network(x: Floats, y: Floats, plan: FitSettings, seed: int, *, balanced: bool = False) -> ScaledNetwork:
    """From clean rows, with `y` (n, targets). `balanced` finds the targets' weight, in place of the plan's."""
    z, weights, mean, scale = standard_rows(np.column_stack([x, y]), np.ones(len(x)))
    m, trainer = x.shape[1], train_balanced if balanced else train
    fit = trainer(z[:, :m], z[:, m:], weights, plan, np.random.RandomState(seed))
    return ScaledNetwork(fit.network, mean[:m], scale[:m], mean[m:], scale[m:])


def with_targets(model: ScaledNetwork, x: Floats, y: Floats) -> ScaledNetwork:
    """An autoassociative network in mixed association, at the limit where the targets have no say in the factors."""
    network, z = model.network, model.standardised(x)
    factors = network.encode(z)
    linear = fit_network(np.hstack([factors, network.nodes(factors)]), y, FitSettings(None, 0, reconstructs=False), 0)
    slopes = linear.network.bypass / linear.scale[:, None]
    bypass, output = np.split(slopes, [factors.shape[1]])
    network = replace(
        network,
        bypass=np.hstack([bypass, network.bypass]),
        output=np.hstack([output, network.output]),
        bias=np.append(linear.network.bias - linear.mean @ slopes, network.bias),
    )
    return replace(model, network=network, target_mean=linear.target_mean, target_scale=linear.target_scale)
