"""Compile the kernels once, so that the test workers do not each do it."""

import gc

from covary_training.kernels import compiling_ahead, finish_compiling

if __name__ == "__main__":
    gc.disable()
    with compiling_ahead():
        finish_compiling()
