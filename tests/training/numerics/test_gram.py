import numpy as np
import pytest

from covary_training.numerics.gram import leading_spectrum, shifted_solutions

SHAPES = [(30, 1), (30, 2), (200, 90), (10, 50)]


def table(rows, width):
    x = np.random.default_rng(width).normal(size=(rows, width))
    x[:, -1] = x[:, 0]
    return x


@pytest.mark.parametrize(("rows", "width"), SHAPES)
def test_shifted_solutions_equal_one_solve_each(rows, width):
    x, shifts = table(rows, width), np.logspace(-6, 3, 7)
    gram, right = x.T @ x, x.T @ np.sin(np.arange(rows))
    expected = np.column_stack([np.linalg.solve(gram + shift * np.eye(width), right) for shift in shifts])
    assert shifted_solutions(gram.copy(), rows, right, shifts) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("rows", "width"), SHAPES)
def test_the_leading_spectrum_is_the_start_of_the_whole(rows, width):
    gram = (x := table(rows, width)).T @ x
    values, axes = leading_spectrum(gram, rows, 5)
    assert values == pytest.approx(np.linalg.eigvalsh(gram)[::-1][:5], abs=1e-9)
    assert gram @ axes == pytest.approx(axes * values, abs=1e-9)
    assert axes.T @ axes == pytest.approx(np.eye(len(values)), abs=1e-9)
