"""Returned margins are float64 by default, and ``dtype=`` changes only their type."""

import pickle

import numpy as np
import pytest

import cwfast as cw
from cwfast.cli import main

pytestmark = pytest.mark.bounds

COUPLED = cw.CoupledGroups([[0.5, 0.2], [0.2, 0.7]], [10, 101])
MARGIN_MODELS = {
    "one group": cw.CurieWeiss(0.5, 100),
    "several groups": cw.CurieWeiss([0.5, 1.5], [100, 10**15], field=0.1),
    "subset": cw.CurieWeiss(1.5, 10**9).subset(10),
    "random field": cw.RandomField(0.5, 100, 0.1, 0.3),
    "one of coupled groups": COUPLED.group(0),
}
MODELS = MARGIN_MODELS | {
    "coupled groups": COUPLED,
    "mixture": cw.Mixture(cw.CurieWeiss([[0.5, 0.5], [1.5, 0.2]], 100), [0.3, 0.7]),
    "many groups": cw.CurieWeiss(np.linspace(0, 2, 1000), 10),
}


def assert_floats_equal_integers(floats, integers):
    assert floats.dtype == np.float64
    assert integers.dtype == np.int64
    assert floats.tobytes() == integers.astype(np.float64).tobytes()  # so no zero is negative


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("ballot_count", [0, 3, 5000])
def test_draws_are_floats_with_the_values_of_integer_draws(name, ballot_count):
    model = MODELS[name]
    assert_floats_equal_integers(
        model.sample_margins(ballot_count, rng=1),
        model.sample_margins(ballot_count, rng=1, dtype=int),
    )
    assert all(end.dtype == np.float64 for end in model.support())


@pytest.mark.parametrize("name", MARGIN_MODELS)
@pytest.mark.parametrize("method", ["ppf", "isf"])
@pytest.mark.parametrize("point_count", [3, 1001])
def test_quantiles_are_floats(name, method, point_count):
    model = MARGIN_MODELS[name]
    q = np.linspace(0, 1, point_count).reshape(-1, *[1] * len(model.shape))
    quantile = getattr(model, method)
    assert_floats_equal_integers(quantile(q), quantile(q, dtype=int))


def test_powers_of_margins_do_not_overflow():
    model = cw.CurieWeiss(1.5, 10**10)
    expected = (0.8585596366401104 * 1e10) ** 2  # the root of m = tanh(1.5 m)
    margins = model.sample_margins(1000, rng=1)
    sample = cw.Sample.from_margins(margins.astype(np.int64), 10**10)
    replayed = cw.study(1.5, 10**10, 10, replicates=2, rng=1).replay(0, 1)
    chain = cw.metropolis(model, 5, steps=10, rng=1)
    for values in (margins, sample.margins, replayed.margins, chain.margins, model.ppf([0.2])):
        assert np.mean(values**2) == pytest.approx(expected, rel=1e-4)
        assert np.mean(values**4) == pytest.approx(expected**2, rel=2e-4)


@pytest.mark.parametrize("options", [{}, {"track": "votes"}, {"plain": True, "until": 0}])
def test_chains_are_floats(options):
    model = cw.CurieWeiss([0.5, 1.5], 20)
    chain = cw.metropolis(model, 50, rng=1, **options)
    integers = cw.metropolis(model, 50, rng=1, dtype=int, **options)
    assert_floats_equal_integers(chain.margins, integers.margins)
    assert cw.metropolis(model, 5, start=chain, rng=2) == cw.metropolis(
        model, 5, start=integers, rng=2
    )


def test_dtype_that_cannot_hold_the_margins_is_refused():
    model = cw.CurieWeiss(0.5, 200)
    with pytest.raises(ValueError, match="int8 holds margins up to 127, and these reach 200"):
        model.ppf(0.5, dtype=np.int8)
    with pytest.raises(ValueError, match="int8 holds margins up to 127, and these reach 200"):
        cw.metropolis(model, 5, dtype=np.int8)


def test_sample_margins_stay_read_only_after_pickling():
    sample = cw.Sample.from_margins([3.0, -1.0], 5)
    assert not sample.margins.flags.writeable
    restored = pickle.loads(pickle.dumps(sample))
    assert restored.margins.tolist() == [3.0, -1.0]
    assert not restored.margins.flags.writeable


def test_fractional_margin_is_refused():
    with pytest.raises(ValueError, match=r"margins must be a whole number .* got 2\.5"):
        cw.Sample.from_margins([3.0, 2.5], 5)


def test_sample_command_writes_integers(capsys):
    assert main(["sample", "--beta", "1.5", "--population", "1e15", "--ballots", "3"]) == 0
    rows = capsys.readouterr().out.splitlines()[1:]
    assert len(rows) == 3
    assert all(entry.isdecimal() for row in rows for entry in row.split(","))
