import pytest
from asyncua import ua

from covary.bundle.manifest import Limits, Manifest, Tag
from covary_service.bridge.columns import ModelMapping
from covary_service.bridge.config import Unit
from covary_service.v1 import covary_pb2 as pb

TAGS = (Tag(name="flow", live_name="FI101", max_age=60), Tag(name="mode", levels=("1", "2", "True", "idle")))


def columns(trained=10.0, **changes):
    unit = {"model": "m", "unit": "u", "heartbeat": "i=1", "outputs": {"status": "i=2"}}
    unit["inputs"] = {"FI101": "i=3", "mode": "i=4"}
    manifest = Manifest(tags=TAGS, period=trained, limits=Limits())
    return ModelMapping(
        Unit(**unit | changes), pb.DescribeModelResponse(manifest_json=manifest.model_dump_json()), 0.25
    )


def row(value, code=0, **changes):
    data = ua.DataValue(ua.Variant(value), ua.StatusCode(code))
    return columns(**changes).row({"FI101": data, "mode": data}, 0.0)


@pytest.mark.parametrize(
    ("value", "number", "level"),
    [
        (2, 2.0, "2"),
        (2.0, 2.0, "2"),
        (True, 1.0, "True"),
        (False, 0.0, "0"),
        ("idle", None, "idle"),
        ([1.0, 2.0], None, None),
        (None, None, None),
    ],
)
def test_values_of_any_type_become_numbers_levels_or_gaps(value, number, level):
    assert row(value).values == {"FI101": number, "mode": level}


@pytest.mark.parametrize(
    ("name", "quality"),
    [("Good", None), ("GoodLocalOverride", None), ("UncertainLastUsableValue", "uncertain"), ("BadTimeout", "bad")],
)
def test_status_codes_become_qualities(name, quality):
    assert row(1.0, getattr(ua.StatusCodes, name)).quality.get("FI101") == quality


def test_only_a_tag_that_must_change_can_age():
    assert row(1.0).ages == {"FI101": 0.0, "mode": 0.0}
    assert row(1.0, must_change=["FI101"]).ages == {"mode": 0.0}


def test_a_model_without_a_period_takes_the_units():
    assert columns(None, period=5).period == 5


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"inputs": {"flow": "i=3"}}, "needs more inputs: mode"),
        ({"inputs": {"flow": "i=3", "mdoe": "i=4"}}, "did you mean 'mode'"),
        ({"outputs": {"colinearity": "i=2"}}, "did you mean 'collinearity'"),
        ({"outputs": {"Status": "i=2"}}, "must be spelled 'status'"),
        ({"must_change": ["mode"]}, "no max_age"),
        ({"period": 5}, "only at its period of 10 s"),
        ({"trained": None}, "give `period`"),
        ({"trained": 0.1}, "lower `sampling_interval`"),
    ],
)
def test_a_unit_that_does_not_fit_its_model_is_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        columns(**changes)
