"""Bundles on disk, and their graphs against the estimators and the kernels."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import covary
from covary.bundle import storage
from covary.bundle.graphs import GraphSession
from covary.monitor.decoder import derivatives, relation, residuals
from covary.prediction.lags import lagged
from tests import plants


@pytest.fixture
def folder(training, tmp_path):
    return Path(shutil.copytree(training.folder, tmp_path / "copy"))


@pytest.fixture(scope="module")
def curved(tmp_path_factory):
    frame = plants.with_target(600, 0)
    frame["T0"] = 1e7 + 0.1 * (frame["T0"] - 100)
    frame["T1"] = (frame["T1"] - 100) ** 2
    settings = {"monitor": {"n_factors": 2, "n_hidden": 4}, "model": {"kind": "pcmars"}}
    return plants.trained(frame, tmp_path_factory.mktemp("curved"), ["y"], **settings), frame[plants.TAGS].to_numpy()


def test_the_graphs_equal_the_estimators_also_for_a_tag_at_1e7(curved):
    trained, x = curved
    model, sensor = trained.model, trained.target_models[0].sensor
    steps = np.ones(len(x), np.int64)
    predicted = GraphSession(model.bundle.graphs["predict"])(lagged(model.manifest.features, plants.TAGS, x, steps))
    np.testing.assert_allclose(
        predicted[:, 0], sensor.estimator.predict(lagged(sensor.features, plants.TAGS, x, steps))
    )
    corrected = GraphSession(model.bundle.graphs["monitor"])(x)
    nlfa = trained.monitor.nlfa
    expected = nlfa.reconstruction.apply(nlfa.standardised(x)) * nlfa.scale + nlfa.mean
    np.testing.assert_allclose(corrected, expected, rtol=0, atol=1e-7)


def test_the_kernels_equal_the_monitor_graph_also_outside_the_ranges(curved):
    trained, x = curved
    model, x = trained.model, np.vstack([x[:100], x[:20] + 5 * x.std(axis=0)])
    mean, scale = np.array([(tag.mean, tag.scale) for tag in model.manifest.tags]).T
    session = onnxruntime.InferenceSession(model.bundle.graphs["monitor"])
    corrected, residual = session.run(["corrected", "residual"], {"row": x})
    np.testing.assert_allclose(
        residuals(relation(model.learned.decoder), (x - mean) / scale), residual / scale, atol=1e-6
    )
    out = model.step(model.fresh_state(), covary.rows.Rows(x[:100]))[0]
    healthy = ~out.suspects.any(axis=1)
    assert healthy.mean() > 0.9
    np.testing.assert_allclose(out.corrected[healthy] / scale, corrected[:100][healthy] / scale, rtol=0, atol=1e-5)


def test_the_jacobian_against_differences(curved):
    rel = curved[0].model.learned.relation()
    z = np.r_[9.0, np.random.default_rng(0).normal(0, 0.3, 9)]  # the first tag is clipped
    slopes = (residuals(rel, z + 1e-6 * np.eye(10)) - residuals(rel, z - 1e-6 * np.eye(10))) / 2e-6
    np.testing.assert_allclose(derivatives(rel, z), slopes, atol=1e-5)


def edit(folder, change):
    manifest = json.loads((folder / "manifest.json").read_text())
    change(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: (f / "manifest.json").unlink(), "no manifest.json"),
        (lambda f: (f / "manifest.json").write_text('{"format": 1, "ta'), "damaged"),
        (lambda f: next(f.glob("predict-*")).unlink(), "lacks predict-"),
        (lambda f: next(f.glob("arrays-*")).write_bytes(b"x"), "checksum"),
        (lambda f: edit(f, lambda m: m.update(format=99)), "format 99"),
        (lambda f: edit(f, lambda m: m["tags"].pop()), "do not fit"),
        (lambda f: edit(f, lambda m: m["tags"][0].update(scale=-1)), "tags.0.scale"),
        (lambda f: edit(f, lambda m: m["tags"][0].update(mean=0)), "self-test"),
        (lambda f: edit(f, lambda m: m["features"].pop()), "cannot be run"),
        (lambda f: edit(f, lambda m: m["files"].update(arrays="../x")), "lacks"),
    ],
)
def test_a_damaged_bundle_is_refused_with_its_cause(folder, damage, message):
    damage(folder)
    with pytest.raises(covary.BundleError, match=message):
        covary.load(folder)


def test_a_fault_in_writing_leaves_the_previous_model_whole(folder, sensor, monitor, monkeypatch):
    replace_file = storage.replace_file

    def full_disk(path, data):
        if path.name == "manifest.json":
            raise OSError("no space left")
        replace_file(path, data)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="no space"):
        patch.setattr(storage, "replace_file", full_disk)
        storage.write(monitor.bundle, folder)
    assert covary.load(folder).version == sensor.version
    storage.write(monitor.bundle, folder)
    assert covary.load(folder).version == monitor.version and not list(folder.glob("predict-*"))
