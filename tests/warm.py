"""Compile the kernels once, so that the test workers do not each do it."""

import gc
from pathlib import Path

import covary
from covary_service.history.recording import Recorder
from covary_training.kernels import compiling_ahead, finish_compiling

if __name__ == "__main__":
    gc.disable()
    with compiling_ahead():
        finish_compiling()
    Recorder(covary.load(Path(__file__).parents[1] / "models" / "reactor"), 1.0)
