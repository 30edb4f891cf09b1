"""Progress notes and, on a terminal, a bar. Both go to standard error so that a command's output can be piped."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

QUIET_SECONDS = 1.0  # shorter work gets no bar
_FORMAT = "{desc} {percentage:3.0f}% |{bar}| {elapsed}"
_lock = threading.RLock()
_bars: dict[str, Any] = {}  # by task


def show_progress(text: str) -> None:
    say(f"... {text}", err=True)


def say(text: str, err: bool = False) -> None:
    """A line that may come while a bar is shown. The next tick draws the bar again below it."""
    with _lock:
        for bar in _bars.values():
            bar.clear()
        click.echo(text, err=err)


@contextmanager
def progress_bars() -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    from covary_training.progress import watchers

    ended = threading.Event()
    threading.Thread(target=_tick, args=[ended], daemon=True).start()
    watchers.append(_move)
    try:
        yield
    finally:
        watchers.remove(_move)
        ended.set()
        for task in list(_bars):
            _move(task, 1)


def _move(task: str, share: float) -> None:
    from tqdm import tqdm

    with _lock:
        if task not in _bars:
            _bars[task] = tqdm(desc=task, total=1, bar_format=_FORMAT, leave=False, delay=QUIET_SECONDS, miniters=0)
        _bars[task].update(share - _bars[task].n)
        if share >= 1:
            _bars.pop(task).close()


def _tick(ended: threading.Event) -> None:
    """The clock runs on through a long stage."""
    while not ended.wait(0.25):
        with _lock:
            for bar in _bars.values():
                bar.update(0)
