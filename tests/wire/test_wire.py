import numpy as np
import pytest
from flwr.app import RecordDict
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from hyperderm.wire.faults import SiteFault
from hyperderm.wire.fixed_point import UpdateScale, to_fixed_point
from hyperderm.wire.packet import bundle, from_content, to_content
from hyperderm.wire.schema import Answer, Schema

updates = arrays(np.float32, 6, elements=st.floats(-4, 4, width=32))
sites = st.lists(st.tuples(updates, st.integers(1, 5000)), min_size=1, max_size=30)


@given(sites, st.sampled_from([16, 32]), st.integers(0, 1000))
def test_the_sum_never_wraps_and_is_the_weighted_mean_within_rounding(sites, bits, slack):
    weights = [weight for _, weight in sites]
    scale = UpdateScale(bits=bits, bound=1, total_weight=sum(weights) + slack)
    encoded, saturated = zip(*(scale.encode(*site) for site in sites), strict=True)
    found = scale.decode(np.sum(encoded, axis=0, dtype=scale.dtype), sum(weights))

    stacked = np.array([update for update, _ in sites], np.float64)
    unit = scale.total_weight / sum(weights) / (2 ** (bits - 1) - 1)
    expected = np.average(stacked.clip(-1, 1), axis=0, weights=weights)
    np.testing.assert_allclose(found, expected, atol=unit * len(sites) + 1e-7, rtol=0)
    assert sum(saturated) == (np.abs(stacked) > 1).sum()


@given(st.lists(arrays(np.float64, (2, 3), elements=st.floats(-1e9, 1e9)), min_size=1, max_size=9))
def test_statistics_add_up(parts):
    schema = Schema({"a": (), "b": (2, 3)})
    packed = [schema.pack(Answer({"b": part, "a": 1}), len(parts))["statistics"] for part in parts]
    decoded = schema.unpack({"statistics": sum(packed)})
    assert decoded["a"] == len(parts)
    np.testing.assert_allclose(decoded["b"], sum(parts), atol=1e-5)


@pytest.mark.parametrize(
    "answer",
    [
        Answer({"z": 1, "b": np.ones((2, 3))}),
        Answer({"a": 1, "b": np.ones((3, 2))}),
        Answer({"b": np.ones((2, 3))}),
        Answer({"a": 1, "b": np.ones((2, 3))}, {"delta": np.ones(2, np.int16)}),
    ],
    ids=["renamed", "transposed", "missing", "unasked"],
)
def test_an_answer_that_is_not_the_schemas_is_never_packed(answer):
    with pytest.raises(ValueError, match="an answer should hold"):
        Schema({"a": (), "b": (2, 3)}).pack(answer, 1)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_what_is_not_finite_is_never_encoded(value):
    with pytest.raises(SiteFault, match="not finite"):
        to_fixed_point(np.array([1, value]), 1)
    with pytest.raises(SiteFault, match="not finite"):
        UpdateScale(bits=16, bound=1, total_weight=1).encode(np.float32([0, value]), 1)


def test_statistics_leave_room_for_the_other_sites():
    assert to_fixed_point(np.array([1e11]), 1) > 0
    with pytest.raises(SiteFault):
        to_fixed_point(np.array([1e11]), 100)


@given(st.dictionaries(st.sampled_from("abc"), arrays(np.int16, st.integers(0, 5))), st.text())
def test_a_packet_is_one_flower_array(vectors, text):
    content = to_content({"text": text}, bundle(vectors))
    header, found = from_content(content)
    assert [len(record) for record in content.array_records.values()] == [1]
    assert header == {"text": text}
    np.testing.assert_equal(found, vectors)


def test_other_content_is_not_a_packet():
    with pytest.raises(ValueError, match="not a packet"):
        from_content(RecordDict())
