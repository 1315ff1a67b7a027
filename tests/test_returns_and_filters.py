"""Returns that lack a side, tables of members, filters, and the sizes of groups."""

import io
import json

import pandas as pd
import pytest

import cwfast as cw
from cwfast.cli import main

RETURNS = """\
year,state,candidate,party,count
1,East,Oak,Red,500
1,East,Elm,Blue,480
1,East,Elm,Farmers,40
1,East,,Red,1
1,East,,Scattered,7
1,West,Ash,Tiny,3
1,West,Oak,Red-Labor,519
1,West,Elm,Blue,481
2,West,Fir,Red,30
2,West,Yew,Blue,20
"""
SIDES = {"ballot": "year", "group": "state", "choice": "party", "yes": "Red", "no": "Blue"}
SIDES |= {"count": "count", "part": "candidate", "population": "voters"}
LONG = """\
term,number,id,choice
1,1,a,y
1,1,b,y
1,1,c,n
2,1,a,n
2,1,b,y
2,1,c,y
"""
LONG_OPTIONS = {"ballot": ["term", "number"], "voter": "id"}


def parse_table(text):
    return pd.read_csv(io.StringIO(text), dtype=str)


def run_command(capsys, directory, text, *words):
    (directory / "votes.csv").write_text(text, encoding="utf-8")
    command, *options = words
    status = main([command, str(directory / "votes.csv"), *options, "--format", "json"])
    printed = capsys.readouterr()
    return status, json.loads(printed.out) if printed.out else printed.err


def test_race_without_a_side_is_refused_with_its_largest_unmatched_entries():
    message = r"year '1', state 'West' .* no row for yes\. .* 'Red-Labor' \(519\), 'Tiny' \(3\)"
    with pytest.raises(ValueError, match=message + ".*uncontested='keep'"):
        cw.read_votes(parse_table(RETURNS), **SIDES)
    with pytest.raises(ValueError, match=r"year '3', state 'West' .* no row for yes or no"):
        cw.read_votes(parse_table(RETURNS + "3,West,Ash,Tiny,9"), **SIDES | {"yes": "Red*"})


@pytest.mark.parametrize(
    ("options", "west_margin", "west_observed"),
    [
        ({"yes": ["Red", "Red-Labor"]}, 38, 1000),
        ({"uncontested": "keep"}, -481, 481),
        ({"uncontested": "drop"}, 0, 0),
    ],
)
def test_race_without_a_side_is_settled_by_options(options, west_margin, west_observed):
    sample = cw.read_votes(parse_table(RETURNS), **SIDES | options)
    assert (sample.margins[0, 1], sample.observed[0, 1]) == (west_margin, west_observed)
    assert ("ncontested" in " ".join(sample.notes + sample.dropped)) == ("uncontested" in options)


def test_other_party_lines_count_for_their_candidate():
    options = SIDES | {"yes": "Red*"}
    sample = cw.read_votes(parse_table(RETURNS), **options)
    assert sample.margins[0, 0] == 500 + 1 - 480 - 40  # the nameless rows are not one candidate
    assert "1 rows with 40 votes" in " ".join(sample.notes)
    assert cw.read_votes(parse_table(RETURNS), **options, candidate="party").margins[0, 0] == 21
    with pytest.raises(ValueError, match="stands for both yes and no"):
        cw.read_votes(parse_table(RETURNS + "1,East,Elm,Red-Green,2"), **options)


@pytest.mark.parametrize(
    ("members", "options", "expected"),
    [
        ("id,group,name\nc,R,x\nb,L,y\na,L,z\nd,R,w", {}, [[2, -1], [0, 1]]),
        ("person,club\nc,R\nb,L\na,L", {}, [[2, -1], [0, 1]]),
        ("club,id\nR,c\nL,b\nL,a", {}, [[2, -1], [0, 1]]),
        (
            "id,term,club\na,1,L\nb,1,L\nc,1,R\na,2,L\nb,2,R\nc,2,R",
            {"group": "club"},
            [[2, -1], [-1, 2]],
        ),
        ("id,group\nc,R\nb,L", {"ungrouped": "drop"}, [[1, -1], [1, 1]]),
    ],
)
def test_members_give_a_long_tables_groups(members, options, expected, tmp_path):
    (tmp_path / "members.csv").write_text(members)
    options = options | LONG_OPTIONS
    sample = cw.read_votes(parse_table(LONG), members=tmp_path / "members.csv", **options)
    assert (sample.groups, sample.margins.tolist()) == (("L", "R"), expected)


@pytest.mark.parametrize(
    ("votes", "options"),
    [
        ("id,v1,v2\na,y,n\nb,y,y\nc,n,y", {"voters": "rows"}),
        ("ballot,a,b,c\nv1,y,y,n\nv2,n,y,y", {"voters": "columns"}),
    ],
)
def test_members_give_a_wide_tables_groups(votes, options, tmp_path):
    (tmp_path / "votes.csv").write_text(votes)
    members = parse_table("name,club,id\nx,R,c\ny,L,b\nz,L,a")
    sample = cw.read_votes(
        tmp_path / "votes.csv", members=members, voter="id", group="club", **options
    )
    assert (sample.groups, sample.margins.tolist()) == (("L", "R"), [[2, -1], [0, 1]])


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ("id,group\na,L\nb,L", "id c at row 2 has no group in the members file"),
        ("id,group\na,L\nb,L\nc,R\nb,R", "id b has more than one group, at row 1 and row 3"),
        ("who,group,age\na,L,1", "needs the column 'id'"),
        ("id,club,age\na,L,1", "column of groups in group="),
    ],
)
def test_unclear_members_are_refused(members, message):
    with pytest.raises(ValueError, match=message):
        cw.read_votes(parse_table(LONG), members=parse_table(members), **LONG_OPTIONS)


def test_rows_are_filtered_in_every_layout():
    long = cw.read_votes(parse_table(LONG), where={"term": 2, "id": ["a", "B"]}, **LONG_OPTIONS)
    assert (long.margins.tolist(), long.dropped) == ([0], ("rows that were filtered out (4)",))
    returns = cw.read_votes(parse_table(RETURNS), where={"year": range(2, 9)}, **SIDES)
    assert returns.margins.tolist() == [[10]]
    wide = parse_table("ballot,topic,a,b\nparty,,L,R\n1,tax law,y,n\n2,war,n,n\n3,Taxes,y,y")
    sample = cw.read_votes(wide, voters="columns", group="party", where={"topic": "tax*"})
    assert (sample.groups, sample.margins.tolist()) == (("L", "R"), [[1, -1], [1, 1]])
    with pytest.raises(ValueError, match="asks for 'd', and 'id' has only 'a', 'b', 'c'"):
        cw.read_votes(parse_table(LONG), where={"id": ["a", "d"]}, **LONG_OPTIONS)


@pytest.mark.parametrize("header", ["Abstentions", "rest"])
def test_unused_count_column_is_named(header):
    table = parse_table(f"ballot,yes,no,{header},year,population\n1,5,0,5,2020,10\n2,0,6,4,2021,10")
    assert cw.read_votes(table).notes == (
        f"Only yes and no are counted, so these counts were not used: '{header}'.",
    )
    assert cw.read_votes(table, ignore=header).notes == ()


def test_equal_populations_are_added_only_if_nothing_links_their_rows():
    header = "district,town,mode,yes,no,population\n"
    others = "d,a,box,900,800,3000\nd,b,box,300,280,1100\ne,f,box,5,5,20\n"
    coincidence = parse_table(header + others + "d,c,box,20,30,247\nd,e,box,40,25,247")
    sample = cw.read_votes(coincidence, part="town")
    assert sample.population.tolist() == [3000 + 1100 + 20 + 2 * 247]
    assert "equal populations" in " ".join(sample.notes)
    for rows in (
        others + "d,c,box,20,30,247\nd,c,post,40,25,247",
        "d,c,box,2,3,24\ne,e,box,4,2,24",
    ):
        with pytest.raises(ValueError, match="have the same population"):
            cw.read_votes(parse_table(header + rows), part=["town", "mode"])


def test_group_labels_that_differ_in_spacing_or_dash_are_one_group():
    labels = ["New Way-group", "New Way -group", "New Way \N{EN DASH} group", "New Way-\u200bgroup"]
    table = pd.DataFrame({"ballot": range(4), "group": labels, "yes": 1, "no": 2, "population": 3})
    assert cw.read_votes(table).groups == ("New Way-group",)


def test_full_width_digits_are_the_same_ballot():
    table = parse_table("ballot,voter,choice\n1,a,y\n\N{FULLWIDTH DIGIT ONE},b,y")
    assert cw.read_votes(table).margins.tolist() == [2]


SIZES = """\
day,time,group,yes,no,population
15/12/2015,19:25,A,30,10,60
15/12/2015,19:25,B,3,9,21
15/12/2015,09:05,A,20,15,40
15/12/2015,09:05,B,7,2,11
14/12/2015,21:00,A,5,30,70
14/12/2015,21:00,B,2,3,11
"""


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", {"A": 60, "B": 21}),
        ("--size b=5", {"A": 60, "B": 5}),
        ("--size largest B=0", {"A": 70, "B": 0}),
        ("--size 9 B=5", {"A": 9, "B": 5}),
        ("--size A=3 B=5 C=7", {"A": 3, "B": 5}),
        ("--select-groups b", {"B": 21}),
        ("--where time=09:05 time=21:00", {"A": 40, "B": 11}),
    ],
)
def test_weights_command_finds_and_changes_sizes(options, expected, capsys, tmp_path):
    words = "weights", "--ballot", "day", "time", *options.split()
    status, rows = run_command(capsys, tmp_path, SIZES, *words)
    assert (status, {row["group"]: row["population"] for row in rows}) == (0, expected)


def test_latest_ballot_by_a_date_with_its_time(capsys, tmp_path):
    text = SIZES.replace("2015,", "2015 ").replace("day,time", "ballot")
    _, rows = run_command(capsys, tmp_path, text, "weights")
    assert [row["population"] for row in rows] == [60, 21]


@pytest.mark.parametrize("option", ["--size Z=5", "--select-groups A Z"])
def test_unknown_group_is_refused(option, capsys, tmp_path):
    words = "weights", "--ballot", "day", "time", *option.split()
    status, message = run_command(capsys, tmp_path, SIZES, *words)
    assert status == 1
    assert "no entry for the group 'Z'" in message


def test_fit_that_did_not_converge_exits_with_1_after_its_output(capsys, tmp_path):
    rows = [f"{b},{group},{5 * (b % 2)},{5 - 5 * (b % 2)},5" for b in range(6) for group in "AB"]
    text = "\n".join(["ballot,group,yes,no,population", *rows])
    status, table = run_command(capsys, tmp_path, text, "fit", "--coupled")
    assert (status, len(table)) == (1, 3)
