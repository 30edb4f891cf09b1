import numpy as np

from covary._numba.blocks import clear, copy, part
from covary._numba.jit import kernel
from covary._numba.structs import record_type

PAIR, NUMBER = record_type(("a", "b")), np.dtype(np.float64)


@kernel
def _edit(memory, starts):
    pairs, table = part(memory, starts, 1, PAIR, (-1, 3)), part(memory, starts, 3, NUMBER, (2, 2, -1))
    copy(pairs[0, 1], pairs[1, 2])
    copy(table[0], table[1])
    clear(table[0, 1])
    copy(memory, part(memory, starts, 4, NUMBER, (-1,)))
    return pairs.shape, table.shape, len(part(memory, starts, 2, PAIR, (-1,)))


def test_blocks_do_what_numpy_does():
    memory, expected = np.arange(1.0, 41.0), np.arange(1.0, 41.0)
    assert _edit(memory, np.array([0, 3, 15, 15, 35, 38])) == ((2, 3), (2, 2, 5), 0)
    pairs, table = expected[3:15].view(PAIR).reshape(-1, 3), expected[15:35].reshape(2, 2, -1)
    pairs[1, 2] = pairs[0, 1]
    table[1] = table[0]
    table[0, 1] = 0.0
    expected[35:38] = expected[:3]
    assert memory.tolist() == expected.tolist()
