"""How many calls are gathered, by a clock that each call moves on."""

import asyncio
from types import SimpleNamespace

import pytest

from covary_service.batching import linger


def gathered(monkeypatch, streamed, seconds_each, most_calls=1000, joins=True):
    """Of an endless run of calls, how many the first full batch has. `streamed` is given each one's place in it."""
    clock, batches = SimpleNamespace(now=0.0, monotonic=lambda: clock.now), [0]
    monkeypatch.setattr(linger, "time", clock)

    async def run():
        waiting = linger.Linger(lambda: batches.append(0), most_calls)
        while True:
            if waiting.worthwhile(streamed(batches[-1]), joins):
                batches[-1] += 1
                waiting.dispatch_soon()
            clock.now += seconds_each
            await asyncio.sleep(0)
            if len(batches) > 1:
                return batches[0]

    return asyncio.run(run())


@pytest.mark.parametrize(
    ("streamed", "seconds_each", "most_calls", "wanted"),
    [
        (lambda _: False, 0.0, 1000, 24),
        (lambda _: False, 0.0009, 1000, 6),
        (lambda _: True, 0.0009, 1000, 28),
        (lambda place: place != 10, 0.0009, 1000, 11),  # a single call does not wait as long as the streams would
        (lambda _: True, 0.0, 50, 50),
    ],
)
def test_streams_are_gathered_for_longer_than_single_calls(monkeypatch, streamed, seconds_each, most_calls, wanted):
    assert gathered(monkeypatch, streamed, seconds_each, most_calls) == wanted


def test_streams_of_different_units_gain_nothing_by_waiting_longer(monkeypatch):
    assert gathered(monkeypatch, lambda _: True, 0.0009, joins=False) == 6
