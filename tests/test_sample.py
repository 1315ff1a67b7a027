"""From votes, margins and counts to a Sample."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import cwfast as cw
from cwfast.data.labels import by_ballot, by_label

pytestmark = pytest.mark.bounds

RNG = np.random.default_rng(1)
VOTES = RNG.choice([-1, 1], (5000, 70))
GROUPS = RNG.choice(["b", "a", "c"], 70)


def sums_by_group(votes):
    return np.transpose(
        [np.nansum(votes[:, label == GROUPS], axis=1) for label in dict.fromkeys(GROUPS)]
    )


@pytest.mark.parametrize(
    "layout",
    [
        np.ascontiguousarray,
        np.asfortranarray,
        lambda v: np.repeat(v, 2, axis=0)[::2],
        lambda v: np.asfortranarray(np.repeat(v, 2, axis=0))[::2],
        pd.DataFrame,
    ],
)
@pytest.mark.parametrize(
    "coded",
    [
        VOTES,
        VOTES.astype(np.int8),
        VOTES.astype(np.float32),
        VOTES > 0,
        (VOTES > 0).astype(np.int8),
        (VOTES > 0).astype(np.uint8),
        (VOTES > 0).astype(np.uint64),
        np.where(VOTES > 0, " Yea", "NAY"),
    ],
)
def test_every_coding_and_layout_gives_the_same_margins(coded, layout):
    sample = cw.Sample.from_votes(layout(coded), groups=GROUPS)
    assert sample.groups == tuple(dict.fromkeys(GROUPS))
    np.testing.assert_array_equal(sample.margins, sums_by_group(VOTES))
    np.testing.assert_array_equal(sample.observed, sums_by_group(np.ones_like(VOTES)))


@pytest.mark.parametrize("shape", [(3, 100_001), (100_001, 3)])
@pytest.mark.parametrize("order", "CF")
def test_long_lines_do_not_overflow(shape, order):
    assert (cw.Sample.from_votes(np.ones(shape, np.int8, order)).margins == shape[1]).all()


def test_absences():
    votes = np.where(RNG.random(VOTES.shape) < 0.2, np.nan, VOTES)
    cast = sums_by_group(abs(votes))
    tables = [
        votes,
        (votes + 1) / 2,
        pd.DataFrame(votes).astype("Int8"),
        np.ma.masked_array(VOTES, np.isnan(votes)),
    ]
    samples = [cw.Sample.from_votes(table, groups=GROUPS) for table in tables]
    samples.append(
        cw.Sample.from_votes(
            np.nan_to_num(votes).astype(np.int8), groups=GROUPS, codes={0: "absent"}
        )
    )
    for sample in samples:
        np.testing.assert_array_equal(sample.margins, sums_by_group(votes))
        np.testing.assert_array_equal(sample.observed, cast)
        np.testing.assert_array_equal(sample.population, sums_by_group(np.ones_like(VOTES)))
    left_out = cw.Sample.from_votes(votes, groups=GROUPS, population="voters")
    np.testing.assert_array_equal(left_out.population, cast)
    assert left_out.dropped == (f"{np.isnan(votes).sum():,} absences, left out of N",)


@pytest.mark.parametrize("dtype", [np.int8, int, float, object])
def test_zero_is_never_taken_for_an_absence(dtype):
    with pytest.raises(ValueError, match=r"unknown code 0(\.0)? at row 1, column 0\. Pass codes="):
        cw.Sample.from_votes(np.array([[1, -1], [0, 1]], dtype))


def test_a_large_matrix_is_not_copied():
    votes = np.ones((4000, 10_000), np.int8)
    cw.Sample.from_votes(votes[:2])
    tracemalloc.start()
    cw.Sample.from_votes(votes)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < votes.nbytes / 20


def test_margins_and_counts():
    yes, no = (
        pd.DataFrame({"x": [6, np.nan, 2], "y": [1, 4, 0]}),
        pd.DataFrame({"y": [2, 0, 3], "x": [3, np.nan, 2]}),
    )
    counted = cw.Sample.from_counts(yes, no, {"y": 5, "x": 20})
    margins = cw.Sample.from_margins(yes - no, [20, 5], observed=(yes + no).fillna(0).to_numpy())
    for sample in (counted, margins, pickle.loads(pickle.dumps(counted))):
        assert sample.groups == ("x", "y")
        assert sample.margins.tolist() == [[3, -1], [0, 4], [0, -3]]
        assert sample.observed.tolist() == [[9, 3], [0, 4], [4, 3]]
        assert sample.population.tolist() == [[20, 5]] * 3
    assert cw.Sample.from_margins(pd.array([1, None], "Int64"), 3).observed.tolist() == [3, 0]
    assert cw.Sample.from_margins([1, 2], [3, 10**15]).population.tolist() == [3, 10**15]


def test_labelled_inputs_are_matched_by_label():
    days = pd.to_datetime(["2001-03-04", "1999-05-06"])
    yes = pd.DataFrame({"A": [6, 1], "B": [20, 30]}, days)
    no = pd.DataFrame({"B": [7, 4], "A": [3, 2]}, days[::-1])
    sizes = pd.DataFrame({"C": 1, "B": [60, 50], "A": [10, 9]}, days[::-1])
    expected = {"A": ([4, -2], [9, 10]), "B": ([16, 23], [50, 60])}
    for groups in (None, ["A", "B"], ["B", "A"]):
        for sample in (
            cw.Sample.from_counts(yes, no, sizes, groups=groups),
            cw.Sample.from_margins((yes - no).loc[days], sizes, observed=yes + no, groups=groups),
            cw.Sample.from_counts(yes, no, dict(sizes.items()), groups=groups),
        ):
            assert list(sample.groups) == (groups or ["A", "B"])
            found = zip(sample.margins.T.tolist(), sample.population.T.tolist(), strict=True)
            assert dict(zip(sample.groups, found, strict=True)) == expected
            assert sample.ballot_labels.tolist() == days.tolist()
    renamed = cw.Sample.from_counts(yes, no, 99, groups={"B": "q", "A": "p"})
    assert (renamed.groups, renamed.margins[0].tolist()) == (("p", "q"), [4, 16])
    single = cw.Sample.from_counts(yes.A, no.A, sizes.A)
    assert (single.margins.tolist(), single.population.tolist()) == expected["A"]
    assert by_ballot(sizes.A, "cluster", single.ballot_labels).tolist() == [9, 10]
    votes = pd.DataFrame([[1, 1, -1]], columns=list("abc"))
    for groups in ({"c": "Y", "a": "X", "b": "X"}, pd.Series(list("YXXZ"), list("cabd"))):
        assert cw.Sample.from_votes(votes, groups=groups).margins.tolist() == [[2, -1]]


PAIR, DAYS = pd.DataFrame({"A": [2, 0], "B": [0, 2]}), pd.Series([2, 2], ["mon", "tue"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cw.Sample.from_votes(PAIR / 2, groups={"b": 1, "A": 2}), "the voter 'B'"),
        (lambda: cw.Sample.from_votes(PAIR / 2, groups=pd.Series([1, 2])), "the voter 'A'"),
        (lambda: cw.Sample.from_votes([[1, 1]], groups={"a": 1, "b": 2}), "the voter 0"),
        (lambda: cw.Sample.from_margins(PAIR, pd.Series({"B": 10, "a": 4})), "the group 'A'"),
        (lambda: cw.Sample.from_margins(PAIR, pd.Series([4, 4], ["A", "A"])), "two entries"),
        (lambda: cw.Sample.from_margins(PAIR, 8, observed=pd.Series([4, 4])), "the group 'A'"),
        (lambda: cw.Sample.from_margins(PAIR, (PAIR + 2).set_axis([1, 2])), "the ballot 0"),
        (lambda: cw.Sample.from_margins(PAIR, 4, groups=["B", "C"]), "the group 'C'"),
        (lambda: cw.Sample.from_margins(PAIR.A, DAYS), "the ballot 0"),
        (lambda: cw.Sample.from_counts(PAIR, PAIR.add_suffix("-no"), 9), "the group 'A'"),
        (lambda: cw.Sample.from_counts(DAYS, PAIR.A, 9), "the ballot 'mon'"),
        (lambda: by_label(DAYS, "alpha", None), "there are no groups"),
        (lambda: cw.Sample.from_margins(PAIR, 4).select(DAYS > 0), "the ballot 0"),
    ],
)
def test_labels_that_do_not_match_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_ballots_and_groups_are_selected():
    days = pd.to_datetime(["2001-03-04", "1999-05-06", "2001-07-08"])
    margins = pd.DataFrame({"A": [1, 3, 5], "B": [0, 2, 4]}, days)
    sample = cw.Sample.from_margins(margins, [5, 4])
    expected = cw.Sample.from_margins(margins.iloc[[0, 2]], [5, 4])
    for chosen in (days.year == 2001, days[[0, 2]], (margins.A != 3)[::-1]):
        assert sample.select(chosen) == expected
    assert sample.select(groups=["B"]) == cw.Sample.from_margins(margins[["B"]], 4)
    for chosen, message in (([False] * 3, "empty"), ([True], "for 3 ballots"), ([1], "label 1")):
        with pytest.raises(ValueError, match=message):
            sample.select(chosen)


def test_samples_compare_by_value_and_cannot_be_changed():
    sample = cw.Sample.from_margins(DAYS, 4)
    copy = pickle.loads(pickle.dumps(sample, protocol=4))
    assert (copy, hash(copy)) == (sample, hash(sample))
    assert sample not in (cw.Sample.from_margins(DAYS, 6), cw.Sample.from_margins(DAYS[::-1], 4))
    assert not any(array.flags.writeable for each in (sample, copy) for array in each._rows)


def test_arrays_need_no_pandas(python):
    code = """
        import sys
        import cwfast as cw

        cw.Sample.from_margins([[1, 3]], {0: 3, 1: 5})
        cw.Sample.from_counts([1], [2], "voters")
        print("pandas" in sys.modules)
    """
    assert python(code).strip() == "False"


def test_a_sample_keeps_its_own_copy():
    margins = np.array([1, 3])
    sample = cw.Sample.from_margins(margins, 3)
    margins[0] = 3
    assert sample.margins.tolist() == [1, 3]
    assert not sample.margins.flags.writeable


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cw.Sample.from_votes([[1, 2]]), "unknown code 2 at row 0, column 1"),
        (lambda: cw.Sample.from_votes(np.array([[1, -128]], np.int8)), "unknown code -128"),
        (lambda: cw.Sample.from_votes([[1, 0.5]]), "unknown code 0.5"),
        (
            lambda: cw.Sample.from_votes(pd.DataFrame({"v": ["y", "eh"]})),
            "'eh' at ballot 1, voter v",
        ),
        (lambda: cw.Sample.from_votes([["a", "b"]], codes={"a": 1, "b": 0}), "'b' the meaning 0"),
        (lambda: cw.Sample.from_votes(np.empty((0, 3))), "votes is empty"),
        (lambda: cw.Sample.from_votes([[np.nan, np.nan]]), "sample is empty"),
        (lambda: cw.Sample.from_votes([1, -1]), r"votes .* shape \(2,\)"),
        (lambda: cw.Sample.from_votes([[1, 1], [1]]), "votes has rows of different"),
        (lambda: cw.Sample.from_votes([[1, 1]], groups=["a"]), "groups .* 2 voters"),
        (lambda: cw.Sample.from_votes([[1, 1]], groups=["a", np.nan]), "groups has nan"),
        (lambda: cw.Sample.from_votes([[1, 1]], population=1), "2 votes and population=1"),
        (lambda: cw.Sample.from_votes([[1, 1]], groups="ab"), "2 voters, got 'ab'"),
        (lambda: cw.Sample.from_margins([2, 3], 10), "margins has 3.* parity"),
        (lambda: cw.Sample.from_margins([12], 10), "margins has 12"),
        (lambda: cw.Sample.from_margins([6], 10, observed=4), "margins has 6.* 4 votes"),
        (lambda: cw.Sample.from_margins([0.5], 10), "margins .* 0.5"),
        (lambda: cw.Sample.from_margins([0], 10, observed=12), "12 votes and population=10"),
        (lambda: cw.Sample.from_margins([], 10), "margins is empty"),
        (lambda: cw.Sample.from_margins([[0, 0]], {0: 4}), "no entry for the group 1"),
        (lambda: cw.Sample.from_counts([-1], [3], 9), "yes .* -1"),
        (lambda: cw.Sample.from_counts([1, np.nan], [3, 3], 9), "only one of the counts"),
        (lambda: cw.Sample.from_counts([1], [3], "all"), "population .* 'all'"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.parametrize("dtype", ["int64", "Int64", "float64", object])
def test_rows_that_are_numbered_from_0_have_no_labels(dtype):
    votes = [[1, 1, -1], [1, -1, -1]]
    table = pd.DataFrame(votes, index=pd.Index([0, 1], dtype=dtype))
    assert cw.Sample.from_votes(table) == cw.Sample.from_votes(votes)
