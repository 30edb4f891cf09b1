"""How well faults are named on straight, curved and wandering plants, and whether the probabilities mean it."""

import numpy as np
import pytest

from covary.events import events
from covary.frames import to_rows
from covary_training.reactor import simulate as simulate_reactor
from tests import plants

NOISE = 0.05


def curved(rows, seed):
    v = np.tanh(0.6 * plants.factors(rows, seed)) @ plants.LOADINGS
    return plants.sensed(v + np.resize([0.8, 0, -0.8], 10) * v**2, seed, NOISE / 2)


def wandering(rows, seed):
    return plants.linear(rows, seed) + 0.08 * plants.factors(rows, seed + 50, 0.999, 10)


PLANTS = {"straight": (plants.linear, 0.6), "curved": (curved, 0.6), "wandering": (wandering, 1.0)}


@pytest.fixture(scope="module", params=PLANTS)
def plant(request, tmp_path_factory):
    simulate, size = PLANTS[request.param]
    settings = {"n_factors": 2, "n_hidden": 6 * (request.param == "curved")}
    model = plants.trained(simulate(3000, 0), tmp_path_factory.mktemp("plant"), monitor=settings).model
    assert (model.manifest.limits.drift_allowance > 0) == (request.param == "wandering")
    return model, simulate, size


def test_healthy_rows_are_flagged_at_about_the_rate_asked_for(plant):
    model, simulate, _ = plant
    assert plants.flagged(model.score(simulate(8000, 1))).mean() < 0.015


@pytest.mark.parametrize("kind", ["offset", "drift", "noise", "stuck"])
def test_each_kind_of_fault_is_named_on_every_tag(plant, kind):
    model, simulate, size = plant
    random, named, innocent = np.random.default_rng(0), [], []
    for j, tag in enumerate(plants.TAGS):
        frame = simulate(500, 10 + j)
        errors = {
            "offset": size,
            "drift": np.linspace(0, 3 * size, 300),
            "noise": size * random.normal(size=300),
            "stuck": frame[tag][200] - frame[tag][200:],
        }
        frame.loc[200:, tag] += errors[kind]
        suspects = model.score(frame)["suspect"][400:]
        named.append((suspects == tag).mean())
        innocent.append(((suspects != "") & ~suspects.str.contains(tag)).mean())
    assert np.mean(named) > 0.85 and np.mean(innocent) < 0.03


def test_probabilities_are_calibrated(monitor):
    """Faults of all sizes on one or two tags, upsets and healthy runs, judged on their first rows, where doubt is."""
    random, said, true = np.random.default_rng(0), [], []
    for run in range(400):
        frame, failed, upset = plants.linear(70, 100 + run), np.zeros(10, bool), run % 4 == 3
        failed[random.choice(10, run % 4 * (not upset), replace=False)] = True
        sizes = random.choice([-1, 1], 10) * np.exp(random.uniform(np.log(0.25), np.log(2), 10))
        frame.loc[60:] += failed * sizes + upset * random.normal(0, 0.4, 10)
        results = monitor.step(monitor.fresh_state(), to_rows(monitor.schema, frame))[0]
        said.append(np.column_stack([results.probabilities, results.process_change])[60:])
        true.append(np.tile([*failed, upset], (10, 1)))
    for part in (np.s_[..., :10], np.s_[..., 10]):
        p, truth = np.array(said)[part].ravel(), np.array(true)[part].ravel()
        bins = np.digitize(p, [0.1, 0.5, 0.9])
        gap = sum(abs(np.sum((p - truth)[bins == k])) for k in range(4)) / len(p)
        assert gap < 0.04 and truth[bins == 3].mean() > 0.9 and truth[bins == 0].mean() < 0.05


def test_a_fault_is_named_and_dated_while_an_upset_stands(monitor):
    frame = plants.linear(400, 1)
    frame.loc[50:] += 0.6 * np.array([1, -1, 1, -1, 1, -1, 1, -1, -1, -1])
    frame.loc[300:, "T7"] += 3
    rows = to_rows(monitor.schema, frame)
    results = monitor.step(monitor.fresh_state(), rows)[0]
    named = [event for event in events(monitor, rows, results) if event.kind == "suspect" and event.cause == "offset"]
    assert [event.tags[0].tag for event in named] == ["T7"] and abs(named[0].onset - results.times[300]) <= 1
    assert results.suspects[302:, 7].all() and results.process_change[302:].min() > 0.9


def test_a_fourth_fault_is_named_too(monitor):
    frame = plants.linear(300, 1)
    for start, tag in zip(range(50, 250, 50), ["T0", "T3", "T6", "T8"], strict=True):
        frame.loc[start:, tag] += 2
    assert (monitor.score(frame)["suspect"][203:] == "T0|T3|T6|T8").all()


def test_a_tag_that_nothing_backs_is_named_by_its_own_past_and_left_as_it_reads(tmp_path):
    def plant(rows, seed):
        frame = plants.with_target(rows, seed).assign(lone=plants.factors(rows, seed + 7, 0.995, 1)[:, 0])
        return frame.assign(y=frame["y"] + 2 * frame["lone"])

    model, frame = plants.trained(plant(3000, 0), tmp_path, ["y"]).model, plant(130, 1)
    healthy = model.score(frame)
    out = model.score(frame.assign(lone=frame["lone"] + 2.0 * (frame.index >= 100)))[102:]
    assert (out["suspect"] == "lone").all() and out["reason"].str.contains("sensor_or_process").all()
    assert (out["y.status"] == "uncertain").all()
    assert ((out["y.low"] < healthy["y"][102:]) & (healthy["y"][102:] < out["y.high"])).all()


@pytest.mark.parametrize(("step", "share"), [(1.5, 0.4), (2.0, 0.9)])
def test_a_step_in_the_reactors_lone_tag_is_not_taken_on_trust(reactor, step, share):
    """The steps are five and seven of its usual moves, so the next move hides the smaller one about half the time."""
    doubted = []
    for seed in range(1, 21):
        frame = simulate_reactor(260, seed)
        frame.loc[frame.index[200] :, "feed_density"] += step
        doubted.append((reactor.score(frame)["concentration.status"][200:] != "good").mean())
    assert np.mean(doubted) > share


def test_an_analyser_that_holds_its_reading_is_not_blamed_for_its_updates(tmp_path):
    def plant(rows, seed):
        frame = plants.linear(rows, seed, memory=0.97)
        return frame.assign(analyser=plants.factors(rows, seed + 7, 0.97, 1)[::10, 0].repeat(10))

    model = plants.trained(plant(3000, 0), tmp_path).model
    assert [tag.update_ratio > 3 for tag in model.manifest.tags] == [False] * 10 + [True]
    assert model.score(plant(4000, 1))["suspect"].str.contains("analyser").mean() < 0.005


def test_an_offset_keeps_its_name_when_the_reading_happens_to_rest(monitor):
    frame = plants.linear(300, 1, noise=0.01, memory=0.999)
    frame.loc[100:, "T3"] += 2
    rows = to_rows(monitor.schema, frame)
    named = [
        e.cause for e in events(monitor, rows, monitor.step(monitor.fresh_state(), rows)[0]) if e.kind == "suspect"
    ]
    assert named == ["offset"]
