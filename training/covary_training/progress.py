"""How far long work has come. Nothing is shown unless the program has added a watcher."""

from collections.abc import Callable

watchers: list[Callable[[str, float], None]] = []  # they may be called from any thread


def reached(task: str, share: float) -> None:
    """A share of 1 ends the task."""
    for watcher in watchers:
        watcher(task, share)
