"""Who is counted, and how often: parts, totals, members and groups."""

import io

import pandas as pd
import pytest

import cwfast as cw

pytestmark = pytest.mark.bounds


def table(text):
    """Make a table of words, in which _ is an empty cell and | ends a row."""
    frame = pd.read_csv(io.StringIO(text.replace("|", "\n")), sep=r"\s+", dtype=object)
    return frame.where(frame != "_", None)


def read(text, **options):
    return cw.read_votes(table(text), **options)


def test_rows_that_repeat_need_their_part():
    text = "day nr group name yes no|1 1 A a 1 0|1 1 A b 0 0|2 1 A a 0 1|2 1 A b 0 1"
    with pytest.raises(ValueError, match=r"row 0 and row 1 both have nr '1', group 'A'.*part="):
        read(text, ballot="nr", population="rows")
    with pytest.raises(ValueError, match=r"row 0 and row 2 both have .* name 'a'"):
        read(text, ballot="nr", part="name", population="rows")
    sample = read(text, ballot=["day", "nr"], part="name", population="rows")
    assert (sample.margins.tolist(), sample.population.tolist()) == ([[1], [-2]], [[2], [2]])
    assert sample.notes == ("4 rows, told apart by name, were added up into 2.",)
    assert sample.ballot_labels.names == ["day", "nr"]


@pytest.mark.parametrize(
    ("sizes", "per", "population"),
    [
        ((21, 22, 23, 24), None, 90),
        ((20, 20, 20, 20), None, 80),  # 20 could not hold the 44 votes
        ((50, 50, 50, 50), "group", 50),
        ((50, "_", "_", "_"), "group", 50),
        ((50, 50, 50, 50), "part", 200),
        ((30, 30, 40, 40), "ward", 70),
        ((30, 30, 30, 30), "ward", 60),
        ((50, 50, 50, 50), None, "same population; pass population_per='group'"),
        ((30, 30, 40, 40), None, "same population"),
        ((30, 30, 40, 40), "group", "differs from that at row 0"),
        ((30, 30, 30, 30), "group", "below the votes cast"),
    ],
)
def test_a_repeated_population_is_never_added_up(sizes, per, population):
    text = "ward mode yes no population|N post 5 6 {}|N box 7 4 {}|S post 3 8 {}|S box 9 2 {}"
    options = {"part": ["ward", "mode"], "population_per": per}
    if isinstance(population, str):
        with pytest.raises(ValueError, match=population):
            read(text.format(*sizes), **options)
    else:
        sample = read(text.format(*sizes), **options)
        assert (sample.margins.tolist(), sample.population.tolist()) == ([4], [population])


RETURNS = (
    "year state name party votes total|1 Ux a LEFT 50 100|1 Ux b RIGHT 41 100|1 Ux c OTHER 5 100|"
    "1 Ux d OTHER 4 100|1 Vy b RIGHT 30 39|1 Vy e _ 9 39|2 Ux f RIGHT 70 120|2 Ux g LEFT 45 120"
)
BY_PARTY = {"ballot": "year", "group": "state", "choice": "party", "count": "votes"}
BY_PARTY |= {"yes": "left", "no": "right", "population": "total"}


def test_returns_with_a_row_for_each_candidate():
    sample = read(RETURNS, **BY_PARTY, uncontested="keep")
    assert sample.margins.tolist() == [[9, -30], [-25, 0]]
    assert sample.observed.tolist() == [[91, 30], [115, 0]]
    assert sample.population.tolist() == [[100, 39], [120, 0]]
    assert sample.notes[0] == "Neither yes nor no, and so not seen: 'OTHER' (9), '' (9)."
    with pytest.raises(ValueError, match=r"yes='lefty' names none of .* 'LEFT', 'RIGHT'"):
        read(RETURNS, **BY_PARTY | {"yes": "lefty"})
    second_line = RETURNS + "|2 Ux h LEFT 5 120"
    with pytest.raises(ValueError, match="row 7 and row 8 both have"):
        read(second_line, **BY_PARTY, uncontested="keep")
    sample = read(second_line, **BY_PARTY, uncontested="keep", part="name", population_per="group")
    assert (sample.margins[1, 0], sample.population[1, 0]) == (-20, 120)


@pytest.mark.parametrize(
    ("text", "options", "margins"),
    [
        ("ballot yes no|TOTAL 9 5|1 4 1|2 5 4", {}, [3, 1]),
        ("ballot yes no|1 4 1|Gesamt 10 5|2 5 4", {}, [3, 1]),
        ("ballot yes no|1 4 1|2 5 4|_ 9 5", {}, [3, 1]),
        ("title yes no|tax 4 1|Sum 9 5|war 5 4", {}, [3, 1]),
        ("yes no|400 100|500 400|900 500", {}, [300, 100]),
        ("ballot group yes no|1 A 4 1|1 B 5 4|1 Total 9 5", {}, [[3, 1]]),
        ("ballot group yes no|1 A 4 1|1 B 5 4|Total _ 9 5", {}, [[3, 1]]),
        ("ballot group yes no|1 Land 900 500|1 A 400 100|1 B 500 400", {}, [[300, 100]]),
        ("a-y a-n b-y b-n x-y x-n|40 100 500 4 540 104", {"yes": "*-y", "no": "*-n"}, [[-60, 496]]),
        ("ballot ward yes no|1 a 4 1|1 b 5 4|1 All 9 5", {"part": "ward"}, [4]),
        ("ballot ward yes no|1 a 4 1|1 Total 4 1|2 Total 5 4", {"part": "ward"}, [3, 1]),
        ("ward mode yes no|a x 4 1|a y 5 4|Total _ 9 5", {"part": ["ward", "mode"]}, [4]),
    ],
)
def test_a_total_is_recognised_wherever_it_stands(text, options, margins):
    with pytest.raises(ValueError, match="is the total of other rows; pass totals='drop'"):
        read(text, population="voters", **options)
    sample = read(text, population="voters", totals="drop", **options)
    assert (sample.margins.tolist(), sample.dropped) == (margins, ("totals of other rows (1)",))
    kept = read(text.replace("_", "z"), population="voters", totals="keep", **options)
    assert kept.observed.sum() > sample.observed.sum()


@pytest.mark.parametrize(
    "text",
    [
        "ballot yes no|1 4000 1000|2 5000 4000|3 9000 5000",
        "ballot yes no population|a 400 100 2000|b 500 400 2000|c 900 500 2000",
        "ballot yes no|tax 4 1|war 5 4|rail 9 5",
        "ballot yes no|Total-ban 4 1|war 4 1|rail 2 2",
        "group yes no|A 50 0|B 50 0|C 100 0",
    ],
)
def test_an_ordinary_row_may_equal_the_sum_of_others(text):
    assert read(text, population=None if "population" in text else "voters").margins.size == 3


def test_nonmembers_leave_the_population_in_every_layout():
    codes = {6: "no", 9: "absent", 0: "nonmember"}
    wide = table("voter a b|p 1 6|q 9 6|r 0 1|s 0 0")
    long = wide.melt("voter", var_name="ballot", value_name="choice")
    for sample in (
        cw.read_votes(wide, voters="rows", codes=codes),
        cw.read_votes(long, codes=codes),
        cw.Sample.from_votes(wide.set_index("voter").T, codes=codes),
    ):
        assert (sample.margins.tolist(), sample.population.tolist()) == ([1, -1], [2, 3])
        assert "attendance" not in sample.population_rule
    blanks = cw.Sample.from_votes([[1, None], [1, -1]], codes={"": "nonmember"})
    assert blanks.population.tolist() == [1, 2]


def test_without_rows_for_absentees_the_population_is_attendance():
    text = "ballot voter choice|1 a y|1 b abstain|2 a n"
    assert "N is attendance" in read(text).population_rule
    assert "N is the number of members" in read(text + "|2 b absent").population_rule


def test_a_long_table_may_state_its_population():
    text = "ballot voter group choice population|1 a B y 7|2 a A n 9|1 b A y 8|2 b A n 9"
    assert read(text).population.tolist() == [[7, 8], [0, 9]]
    with pytest.raises(ValueError, match="row 4, column 'population' differs from that at row 0"):
        read(text + "|1 c B y 6")


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("group tax|A y|_ n|a y", {"voters": "rows"}),
        ("ballot p q r|group A _ a|tax y n y", {"voters": "columns", "group": "group"}),
        ("ballot voter group choice|1 p A y|1 q _ n|1 r a y", {}),
        ("ballot group yes no|1 _ 0 1|1 A 2 0|2 a _ _", {"population": "voters"}),
    ],
)
def test_rows_without_a_group_are_dropped_on_request_and_merged_labels_listed(text, options):
    with pytest.raises(ValueError, match=r"no group at .*; pass ungrouped='drop'"):
        read(text, **options)
    sample = read(text, **options, ungrouped="drop")
    assert (sample.groups, sample.margins[0].tolist()) == (("A",), [2])
    assert sample.dropped[0].endswith("without a group (1)")
    assert sample.notes == ("Group labels were merged, by reading 'a' as 'A'.",)


def test_a_group_of_several_columns():
    sample = read("house party tax|Up A y|Low A n|Up A y", voters="rows", group=["house", "party"])
    assert (sample.groups, sample.margins.tolist()) == (("Up / A", "Low / A"), [[2, -1]])


def test_every_unknown_code_is_reported_and_none_is_given_a_meaning():
    with pytest.raises(ValueError, match="unknown codes") as caught:
        read("ballot voter choice|1 a Igen|1 b Nem|1 c 0|1 d IGEN|1 e y")
    assert str(caught.value) == (
        "the votes have the unknown codes 'Igen' at row 0, column 'choice'; 'Nem' at row 1, column "
        "'choice'; '0' at row 2, column 'choice'. Pass codes= to give each its meaning: yes, no, "
        "absent or nonmember"
    )


MEMBERS = "congress chamber icpsr party_code|5 President 99 100|5 Senate 1 100|5 House 2 100"
VOTES = "congress chamber rollnumber icpsr cast_code|5 Senate 1 1 1|5 House 1 2 6"


def test_voteview_keeps_chambers_apart_and_the_president_out():
    sample = read(VOTES + "|5 President 1 99 1|5 House 1 99 1", members=table(MEMBERS))
    assert sample.groups == ("Senate / 100", "House / 100")
    assert sample.margins.tolist() == [[1, 0], [0, -1]]
    assert sample.ballot_labels.tolist() == [(5, "Senate", 1), (5, "House", 1)]
    assert sample.dropped == ("rows of the President, who is no member (2)",)


def test_voteview_refuses_an_id_with_two_parties():
    assert read(VOTES, members=table(MEMBERS + "|5 House 2 100.0")).ballots == 2
    with pytest.raises(
        ValueError, match="congress 5, chamber House, icpsr 2 has more than one party_code"
    ):
        read(VOTES, members=table(MEMBERS + "|5 House 2 200"))
