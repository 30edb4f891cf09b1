"""Eigenproblems and ridge systems of a Gram matrix. One much wider than its `rows` is solved within their span."""

import numpy as np
from scipy.linalg import eigh, lapack

from covary.arrays import Floats
from covary_training.numerics.lapack import call

BLOCK = 32  # columns that LAPACK works on at a time


def leading_spectrum(gram: Floats, rows: int, most: int) -> tuple[Floats, Floats]:
    """At most so many of the largest eigenvalues, falling, and their vectors."""
    basis, small = _spanned(gram, rows)
    values, axes = eigh(small, subset_by_index=(max(len(small) - most, 0), len(small) - 1))
    return np.maximum(values[::-1], 0.0), (axes if basis is None else basis @ axes)[:, ::-1]


def shifted_solutions(gram: Floats, rows: int, right: Floats, shifts: Floats) -> Floats:
    """(f, shifts): x in (gram + shift I) x = right. `gram` is overwritten.

    One reduction to tridiagonal form serves every shift, in a quarter of the time that eigenvectors take.
    """
    basis, small = _spanned(gram, rows)
    right = right.copy() if basis is None else right @ basis
    size, count = len(right), len(shifts)
    (diagonal, beside, scalars), work = np.zeros((3, size)), np.empty(BLOCK * (size + count + 4 * BLOCK + 2))
    call("dsytrd", "L", size, small, size, diagonal, beside, scalars, work, len(work))
    call("dormtr", "L", "L", "T", size, 1, small, size, scalars, right, size, work, 1)
    # All the systems end to end, with zeros between them, are one tridiagonal system.
    below, above, solutions = np.tile(np.array([beside, beside, right])[:, None], (1, count, 1))
    call("dgtsv", size * count, 1, below, diagonal + shifts[:, None], above, solutions, size * count)
    call("dormtr", "L", "L", "N", size, count, small, size, scalars, solutions, size, work, len(work))
    return np.asarray(solutions.T if basis is None else basis @ solutions.T)


def _spanned(gram: Floats, rows: int) -> tuple[Floats | None, Floats]:
    """An orthonormal basis of the rows' span, and the matrix in it. None where that would save little."""
    if 2 * rows > len(gram) or gram.diagonal().max() <= 0:
        return None, gram
    lower, pivots, rank, _ = lapack.dpstrf(gram, lower=True)
    basis, root = np.linalg.qr(np.tril(lower[:, :rank])[np.argsort(pivots)])
    return basis, root @ root.T
