"""A fitted network in standardised units: m inputs, p factors, h sigmoidal nodes, q outputs."""

from dataclasses import dataclass, replace

import numpy as np

from covary.arrays import Floats
from covary.monitor.decoder import Decoder
from covary_training.numerics.tanh import tanh_layer

CLIP_MARGINS = (0.05, 0.02, 0.005)  # shares of the training range
MARGIN_EFFECT = 1.0  # standard deviations by which a margin may move an output


@dataclass(frozen=True, kw_only=True)
class Network:
    """The `front` nodes are those of Kramer's nonlinear encoder; an NLFA has none (g = 0)."""

    encoder: Floats  # (m, p)
    low: Floats  # (m,)
    high: Floats  # (m,)
    hidden: Floats  # (p, h)
    hidden_bias: Floats  # (h,)
    output: Floats  # (h, q)
    bypass: Floats  # (p, q)
    bias: Floats  # (q,)
    front: Floats  # (m, g)
    front_bias: Floats  # (g,)
    front_output: Floats  # (g, p)

    @classmethod
    def of(cls, decoder: Decoder) -> "Network":
        m, p = decoder.encoder.shape
        return cls(**decoder._asdict(), front=np.empty((m, 0)), front_bias=np.empty(0), front_output=np.empty((0, p)))

    @property
    def decoder(self) -> Decoder:
        """As the engine takes it. Only for a network with a linear encoder, whose outputs are x'."""
        return Decoder(*(np.array(getattr(self, name), order="C") for name in Decoder._fields))

    def encode(self, z: Floats) -> Floats:
        return z @ self.encoder + self._front_factors(np.clip(z, self.low, self.high))

    def decode(self, factors: Floats) -> Floats:
        """KE's g(v)."""
        return factors @ self.bypass + self.nodes(factors) @ self.output + self.bias

    def nodes(self, factors: Floats) -> Floats:
        return tanh_layer(self.hidden.T, self.hidden_bias, factors.T).T

    def apply(self, z: Floats) -> Floats:
        """All outputs. Only what feeds sigmoids is clipped, so a linear relation holds outside the data too."""
        clipped = np.clip(z, self.low, self.high)
        front_factors = self._front_factors(clipped)
        curved = self.nodes(clipped @ self.encoder + front_factors) @ self.output
        return (z @ self.encoder + front_factors) @ self.bypass + curved + self.bias

    def columns(self, which: slice) -> "Network":
        """The same network with only some of its outputs."""
        return replace(self, output=self.output[:, which], bypass=self.bypass[:, which], bias=self.bias[which])

    def mixed(self, mixing: Floats) -> "Network":
        """The same function, with factors v @ mixing in place of v."""
        inverse = np.linalg.inv(mixing)
        return replace(
            self,
            encoder=self.encoder @ mixing,
            front_output=self.front_output @ mixing,
            hidden=inverse @ self.hidden,
            bypass=inverse @ self.bypass,
        )

    def with_clip_margin(self, z: Floats) -> "Network":
        """With the widest margin around the range of the rows `z` in which the nodes stay tame.

        Ordinary new rows step just outside the range, and clipping misplaces them. But a node that chased outliers
        in a corner climbs steeply there.
        """
        probes = 1.1 * z
        probes = probes[((probes < self.low) | (probes > self.high)).any(axis=1)]
        tight, span = self.apply(probes), self.high - self.low
        for margin in CLIP_MARGINS:
            loose = replace(self, low=self.low - margin * span, high=self.high + margin * span)
            if np.all(np.abs(loose.apply(probes) - tight) <= MARGIN_EFFECT):
                return loose
        return self

    def saliency(self, z: Floats, weights: Floats) -> Floats:
        """Each input's bottleneck weights, measured by what the factors do to the outputs over the rows `z`.

        That is its share in the outputs' root mean square slopes, which no rotation or scaling of the factors changes.
        """
        slopes = np.column_stack([np.ones(len(z)), 1.0 - self.nodes(self.encode(z)) ** 2])
        moments = (slopes.T * weights) @ slopes / weights.sum()
        cross = (self.bypass @ self.output.T * moments[0, 1:]) @ self.hidden.T
        curved = self.hidden @ (self.output @ self.output.T * moments[1:, 1:]) @ self.hidden.T
        metric = self.bypass @ self.bypass.T + cross + cross.T + curved
        squares: Floats = np.maximum((self.encoder @ metric * self.encoder).sum(axis=1), 0.0)
        slope = np.sqrt(squares)
        return slope / float(slope.sum() or 1.0)

    def _front_factors(self, clipped: Floats) -> Floats:
        return np.tanh(clipped @ self.front + self.front_bias) @ self.front_output
