"""One decoder over different scalings and sets of tags."""

from dataclasses import replace

import numpy as np

from covary.arrays import Bools, Floats
from covary.monitor.decoder import Decoder
from covary.monitor.parameters import MonitorArrays
from covary_training.nlfa.scaled import ScaledNetwork


def restated(model: ScaledNetwork, mean: Floats, scale: Floats) -> Decoder:
    """The model's decoder over our standardisation, rather than that of the rows it was fitted to."""
    d, ratio, shift = model.reconstruction.decoder, model.scale / scale, (model.mean - mean) / scale
    encoder = d.encoder / ratio[:, None]
    bias = (d.bias - shift @ encoder @ d.bypass) * ratio + shift
    limits = (d.low * ratio + shift, d.high * ratio + shift)
    hidden_bias = d.hidden_bias - shift @ encoder @ d.hidden
    return Decoder(encoder, *limits, d.hidden, hidden_bias, d.output * ratio, d.bypass * ratio, bias)


_TAG_AXES = {"encoder": 0, "low": 0, "high": 0, "output": 1, "bypass": 1, "bias": 0}


def selected(decoder: Decoder, related: Bools) -> Decoder:
    return decoder._replace(
        **{name: getattr(decoder, name).compress(related, axis) for name, axis in _TAG_AXES.items()}
    )


def widened(learned: MonitorArrays, related: Bools) -> MonitorArrays:
    """With zeros for the tags outside the relation."""

    def wide(array: Floats, axis: int = 0) -> Floats:
        moved = np.moveaxis(array, axis, 0)
        full = np.zeros((len(related), *moved.shape[1:]))
        full[related] = moved
        return np.ascontiguousarray(np.moveaxis(full, 0, axis))

    decoder = learned.decoder._replace(
        **{name: wide(getattr(learned.decoder, name), axis) for name, axis in _TAG_AXES.items()}
    )
    return replace(
        learned,
        decoder=decoder,
        weights=wide(learned.weights),
        factors=wide(learned.factors),
        norms=wide(learned.norms),
    )
