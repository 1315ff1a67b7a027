"""Voting files in each layout, as people save them."""

import bz2
import gzip
import json
import lzma
import re
import tracemalloc
import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pytest

import cwfast as cw
from cwfast.data.reading import delimited, files

pytestmark = pytest.mark.bounds

WIDE = """\
member,party,tax,war,rail
A1,Grüne,y,n,Y
A2,Grüne,yes,?,n
B1,Blue,NO,nay, aye
B2,Blue,,against,abstain
A3,Grüne,ja,non,oui
"""
LONG = "ballot,voter,group,choice\n" + "".join(
    f"{ballot},{cells[0]},{cells[1]},{cells[2 + i]}\n"
    for i, ballot in enumerate(["tax", "war", "rail"])
    for cells in (line.split(",") for line in WIDE.splitlines()[1:])
)
COUNTS = """\
ballot,group,yes,no,population
tax,Grüne,3,0,3
tax,Blue,0,1,2
war,Grüne,0,2,3
war,Blue,0,2,2
rail,Blue,1,0,2
rail,Grüne,2,1,3
"""
BY_ROWS = {"layout": "wide", "voters": "rows", "group": "party", "voter": "member"}
LAYOUTS = {"wide": (WIDE, BY_ROWS), "long": (LONG, {}), "counts": (COUNTS, {})}
SAVED = {
    "clean": str.encode,
    "semicolons": lambda text: text.replace(",", ";").encode(),
    "tabs": lambda text: text.replace(",", "\t").encode(),
    "spaces": lambda text: text.replace(",", ", ").encode(),
    "quotes": lambda text: "".join(
        '"' + line.replace(",", '","') + '"\n' for line in text.splitlines()
    ).encode(),
    "bom and crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "windows": lambda text: text.encode("cp1252"),
    "utf-16": lambda text: text.encode("utf-16"),
    "empty rows": lambda text: ("\n" + text.replace("\n", "\n\n,,,\n", 2) + "\n").encode(),
    "trailing separators": lambda text: text.replace("\n", ",\n").encode(),
    "title": lambda text: ("Votes by party, spring session\n\n" + text).encode(),
    "other spellings": lambda text: "GRU\u0308NE.".join(text.rsplit("Grüne", 1)).encode(),
    "capitals": lambda text: (text.split("\n")[0].upper() + "\n" + text.split("\n", 1)[1]).encode(),
}


@pytest.fixture
def read(tmp_path):
    def read(data, **options):
        path = tmp_path / "votes.csv"
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        return cw.read_votes(path, **options)

    return read


def assert_is_the_example(sample):
    assert sample.groups == ("Grüne", "Blue")
    assert sample.margins.tolist() == [[3, -1], [-2, -2], [1, 1]]
    assert sample.observed.tolist() == [[3, 1], [2, 2], [3, 1]]
    assert sample.population.tolist() == [[3, 2]] * 3
    assert sample.ballot_labels.str.lower().tolist() == ["tax", "war", "rail"]


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_however_it_was_saved(read, layout, saved):
    text, options = LAYOUTS[layout]
    assert_is_the_example(read(SAVED[saved](text), **options))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_frames_workbooks_and_parquet(tmp_path, layout):
    text, options = LAYOUTS[layout]
    (tmp_path / "v.csv").write_text(text, encoding="utf-8")
    frame = pd.read_csv(tmp_path / "v.csv")
    before = frame.copy()
    frame.to_excel(tmp_path / "v.xlsx", index=False, startrow=2)
    frame.to_parquet(tmp_path / "v.parquet")
    frame.to_json(tmp_path / "v.json", orient="records")
    frame.fillna("").to_stata(tmp_path / "v.dta", write_index=False, version=118)
    indexed = frame.set_index(list(frame.columns[:2]))
    indexed.to_parquet(tmp_path / "indexed.parquet")
    for source in (
        frame,
        frame.astype("category"),
        tmp_path / "v.xlsx",
        str(tmp_path / "v.parquet"),
        tmp_path / "v.json",
        tmp_path / "v.dta",
        indexed,
        tmp_path / "indexed.parquet",
    ):
        assert_is_the_example(cw.read_votes(source, **options))
    pd.testing.assert_frame_equal(frame, before)


def test_wide_without_a_header_and_with_voters_as_columns(read):
    bare = read(WIDE.split("\n", 1)[1], voters="rows", group=1, ignore=0, header=False)
    assert bare.margins.tolist() == [[3, -1], [-2, -2], [1, 1]]
    lines = [
        ",".join(cells)
        for cells in zip(*(line.split(",") for line in WIDE.splitlines()), strict=True)
    ]
    assert_is_the_example(
        read("\n".join(lines), layout="wide", voters="columns", group="party", ballot=0)
    )
    groups = {"A1": "Grüne", "A2": "Grüne", "A3": "Grüne", "B1": "Blue", "B2": "Blue"}
    assert_is_the_example(
        read(
            "\n".join([lines[0], *lines[2:]]),
            layout="wide",
            voters="columns",
            group=groups,
            ballot="member",
        )
    )


def test_membership_populations_codes_and_clusters(read):
    text = "day,bill,who,party,vote\nmon,1,a,7,+\nmon,1,b,7,-\n"
    text += "tue,2,a,7,+\ntue,2,b,8,paired\ntue,2,c,7,+\ntue,2,d,7,\n"
    options = {
        "layout": "long",
        "ballot": "bill",
        "voter": "who",
        "choice": "vote",
        "group": "party",
        "codes": {"+": "yes", "-": "no", "Paired": "absent"},
    }
    sample = read(text, **options, cluster="day")
    assert (sample.groups, sample.clusters.tolist()) == ((7, 8), ["mon", "tue"])
    assert sample.population.tolist() == [[2, 0], [3, 1]]
    assert read(text, **options, population="voters").population.tolist() == [[2, 0], [2, 0]]
    assert (
        read(text, **options, population={"7": 900, 8: 50}).population.tolist() == [[900, 50]] * 2
    )


def test_counts_with_a_pair_of_columns_for_each_group(read):
    text = "nr;all-ja;all-nein;zh-ja;be-nein;be-ja;zh-nein\n1;9.5;2;1'200;7;30;800\n2;1;1;.;4;5;\n"
    by_pattern = read(
        text, layout="counts", yes="*-ja", no="*-nein", ignore="all-*", population="voters"
    )
    by_list = read(
        text,
        layout="counts",
        yes=["zh-ja", "be-ja"],
        no=["zh-nein", "be-nein"],
        population="voters",
    )
    for sample in (by_pattern, by_list):
        assert sample.groups == ("zh", "be")
        assert sample.margins.tolist() == [[400, 23], [0, 1]]


def test_counts_with_a_row_for_each_member(read):
    sample = read(
        "nr,party,name,ja,nein\n1,A,a,1,0\n1,A,b,0,0\n1,A,c,1,0\n1,B,d,0,1\n",
        part="name",
        yes="ja",
        no="nein",
        group="party",
        ballot="nr",
        population="rows",
    )
    assert (sample.margins.tolist(), sample.population.tolist()) == ([[2, -1]], [[3, 1]])


@pytest.mark.parametrize(
    ("text", "options", "yes"),
    [
        ('yes,no\n"1,200",0\n', {}, 1200),
        ("yes;no\n1 200;0\n", {}, 1200),
        ("yes;no\n1.200;0\n2.000.000;0\n", {}, 1200),
        ("yes;no\n1.200,00;0\n", {}, 1200),
        ("yes;no\n12.000;0\n", {"thousands": "."}, 12_000),
        ("yes;no\n12.000;0\n", {"thousands": ","}, 12),
        ("yes,no\n1200.0,0\n", {}, 1200),
    ],
)
def test_thousands_marks(read, text, options, yes):
    assert read(text, population="voters", **options).margins[0] == yes


def test_voteview(read, tmp_path):
    members = tmp_path / "members.csv"
    members.write_text(
        "congress,chamber,icpsr,party_code\n5,President,99,100\n5,Senate,1,100\n5,Senate,2,100.0\n5,Senate,3,200\n6,Senate,2,200\n"
    )
    rows = [
        (5, 1, 99, 1),
        (5, 1, 1, 2),
        (5, 1, 2, 9),
        (5, 1, 3, 5),
        (5, 2, 1, 6),
        (5, 2, 3, 0),
        (6, 1, 2.0, 1),
    ]
    text = "congress,chamber,rollnumber,icpsr,cast_code\n" + "".join(
        f"{c},Senate,{r},{i},{v}\n" for c, r, i, v in rows
    )
    sample = read(text, layout="voteview", members=members)
    assert sample.groups == (100, 200)
    assert sample.margins.tolist() == [[1, -1], [-1, 0], [0, 1]]
    assert sample.population.tolist() == [[2, 1], [1, 0], [0, 1]]
    assert sample.dropped == (
        "rows of the President, who is no member (1)",
        "rows of people who were not members at the time (1)",
    )
    with pytest.raises(ValueError, match="icpsr 77 at row 9 has no party_code"):
        read(text + "5,Senate,2,77,1\n", layout="voteview", members=members)


VOTERS = {"population": "voters"}


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (WIDE, {"layout": "wide", "group": "party"}, "voters='rows' or voters='columns'"),
        (WIDE, {}, "say how the table is laid out"),
        (
            WIDE,
            BY_ROWS | {"group": "team"},
            "group='team' names no column; the header has 'member'",
        ),
        (WIDE, BY_ROWS | {"voter": None}, "unknown codes 'A1' at row 2, column 'member'"),
        (WIDE, BY_ROWS | {"yes": "tax"}, "yes= does not apply"),
        (WIDE.replace("nay", "maybe"), BY_ROWS, "unknown code 'maybe' at row 4, column 'war'"),
        (WIDE.replace("A3", "A1"), BY_ROWS, "row 2 and row 6 both have member 'A1'"),
        (WIDE.replace("war", "tax"), BY_ROWS, "duplicate ballot 'tax'"),
        (WIDE.replace("B1,Blue", "B1,"), BY_ROWS, "no group at row 4"),
        (
            "A,y,n\nA,y,y\n",
            {"layout": "wide", "voters": "rows", "group": 0},
            "first row holds votes",
        ),
        ("a,b\n1,-1\n0,1\n", {"layout": "wide", "voters": "rows"}, "unknown code '0' at row 3"),
        (
            LONG + "war,B2,Blue,y\n",
            {},
            "row 10 and row 17 both have ballot 'war', voter 'B2'",
        ),
        (LONG.replace("nay", "2"), {}, "unknown code '2' at row 9, column 'choice'"),
        ("yes,no\n3,4\n", {}, "counts need population="),
        ("yes;no\n1.200;4\n", VOTERS, r"'1.200' at row 2, column 'yes' could be .* thousands='\.'"),
        ("yes,no\n3.5,4\n", VOTERS, "'3.5' at row 2, column 'yes' is not a whole number"),
        ("yes,no\n1.23E+06,4\n", VOTERS, "not a whole number"),
        ("yes,no\n-3,4\n", VOTERS, "'-3' at row 2"),
        ("yes,no\n3,\n", VOTERS, "row 2, column 'no' is missing"),
        ("yes,no\n" + "5,6\n" * 20 + "1,200,4\n", VOTERS, "row 22 has 3 cells"),
        ("ballot,yes,no\na,1,2\nb,3,4\nTotal,4,6\n", VOTERS, r"row 4 \('Total'\) is the total"),
        ("group,yes,no\na,1,2\na,3,4\n", VOTERS, "identify a ballot in ballot="),
        ("yes,no,population\n5,5,9\n", {}, "population at row 2"),
        ("1,6,3\n2,2,7\n", VOTERS | {"yes": 1, "no": 2}, "first row holds votes"),
        ("1,a,y\n1,b,n\n", {"ballot": 0, "voter": 1, "choice": 2}, "first row holds votes"),
        ("yes,no\n1,2\n", VOTERS | {"yes": "01"}, "yes='01' names no column"),
        ("yes,no\n1,0\n0,1\n", {"population": "rows"}, "names them, in part="),
        ("yes,no\n", VOTERS, "empty"),
        ("", VOTERS, "empty"),
        ("yes,no\n1,2\n".encode("utf-32-le"), VOTERS, "encoding="),
        ("yes,no,é\n1,2,3\n".encode("cp1252"), VOTERS | {"encoding": "utf-8"}, "encoding="),
    ],
)
def test_what_is_unclear_is_refused_with_its_cause(read, data, options, message):
    with pytest.raises(ValueError, match=message):
        read(data, **options)


def test_keys_that_look_like_numbers_stay_apart(read):
    sample = read("ballot,voter,group,choice\n1.1,a,2.1,true\n1.10,a,2.10,false\n")
    assert (sample.groups, sample.margins.tolist()) == (("2.1", "2.10"), [[1, 0], [0, -1]])


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(files.MAX_BYTES + 1)
    tracemalloc.start()
    with pytest.raises(ValueError, match="past the limit of 2 GB"):
        cw.read_votes(tmp_path / "huge.csv", layout="long")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**7


@pytest.mark.parametrize("remark", ["", "wrapped\n" * 5])
def test_a_shuffled_long_table_that_is_parsed_in_blocks(tmp_path, monkeypatch, remark):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 1000)
    votes = np.random.default_rng(1).choice([-1, 1], (50, 100))
    ballot, voter = np.indices(votes.shape).reshape(2, -1)
    frame = pd.DataFrame(
        {"ballot": ballot, "voter": voter, "group": voter // 60, "choice": votes.ravel()}
    ).sample(frac=1, random_state=1)
    path = tmp_path / "v.csv"
    path.write_text("A title\n" + frame.assign(remark=remark).to_csv(index=False), newline="")
    for sample in (cw.read_votes(frame), cw.read_votes(path)):
        expected = votes[sample.ballot_labels, :60].sum(axis=1)
        assert sample.margins[:, sample.groups.index(0)].tolist() == expected.tolist()
    path.write_text(frame.to_csv(index=False) + "1,2,3,4,5\n", newline="")
    with pytest.raises(ValueError, match="row 5002 has 5 cells, and row 1 has 4"):
        cw.read_votes(path)


@pytest.mark.parametrize("ending", ["csv", "json", "parquet", "xlsx", "dta"])
def test_labels_are_text_in_every_format(tmp_path, ending):
    labels, path = ["02", "2", "002", "2.0"], tmp_path / f"v.{ending}"
    frame = pd.DataFrame(
        [(b, v, v, "y" if b == v else "n") for b in labels for v in labels],
        columns=["ballot", "voter", "group", "choice"],
    )
    savers = {
        "csv": lambda: frame.to_csv(path, index=False),
        "json": lambda: frame.to_json(path, orient="records"),
        "parquet": lambda: frame.to_parquet(path),
        "xlsx": lambda: frame.to_excel(path, index=False),
        "dta": lambda: frame.to_stata(path, write_index=False),
    }
    savers[ending]()
    sample = cw.read_votes(path)
    assert list(sample.groups) == sample.ballot_labels.tolist() == labels
    assert sample.margins.tolist() == (2 * np.eye(4) - 1).tolist()
    assert sample == cw.read_votes(frame)


def test_labels_are_text_without_a_header_too(read):
    sample = read("01,07,1\n01,7,1\n1,07,0\n1,7,1", header=False, ballot=0, voter=1, choice=2)
    assert (sample.ballot_labels.tolist(), sample.margins.tolist()) == (["01", "1"], [2, 0])


def test_json_keys_are_not_converted(tmp_path):
    (tmp_path / "v.json").write_text(json.dumps([{"02": "y", "2": "n", "7": "n"}]))
    assert cw.read_votes(tmp_path / "v.json", voters="columns", ignore="02").margins == [-2]


def test_a_number_and_its_text_are_one_label():
    frame = pd.DataFrame({"ballot": [7, "7", 7.0], "voter": list("abc"), "choice": "y"})
    assert cw.read_votes(frame).margins.tolist() == [3]


def test_a_saved_groupby_with_decimals(tmp_path):
    frame = pd.DataFrame({"ballot": [1, 1, 1], "group": list("aab"), "yes": [4, 3, 1], "no": 2})
    sums = frame.groupby(["ballot", "group"]).sum().map(lambda count: Decimal(f"{count}.000"))
    sums.to_parquet(tmp_path / "v.parquet")
    sample = cw.read_votes(tmp_path / "v.parquet", **VOTERS)
    assert (sample.groups, sample.margins.tolist()) == (("a", "b"), [[3, -1]])


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ('"Bill\nnumber",For,Against\n1,8,3\n2,2,6\n', {"yes": 1, "no": 2}),
        (',"Votes\nfor","Votes\nagainst"\n1,8,3\n2,2,6\n', {"yes": "votes for", "no": 2}),
        ("1;Plan 'X', 'Y', 'Z', 'W', 'V';8;3\n2;Tax;2;6\n", {"yes": 2, "no": 3, "header": False}),
        ("nr;title;yes;no\n1;Plan 'X', 'Y', 'Z';8;3\n2;Plan 'U', 'V', 'W';2;6\n", {}),
        ("kind,area,year,unit\tyes\tno\na,b,c,d\t8\t3\na,b,c,e\t2\t6\n", {}),
        ("sep=;\nSource;the clerk\nyes;no\n8;3\n2;6", {}),
        ('"Results,\nfinal"\nyes|no\n8|3\n2|6\n', {}),
        ("yes,no\r8,3\r2,6\r", {}),
    ],
)
def test_headers_and_separators(read, text, options):
    assert read(text, **options, **VOTERS).margins.tolist() == [5, -4]


def test_compressed_text_and_its_limit(tmp_path, monkeypatch):
    data = (LONG + "\n" * 5000).encode("cp1252")
    for ending, module in {"gz": gzip, "bz2": bz2, "xz": lzma}.items():
        (tmp_path / f"v.csv.{ending}").write_bytes(module.compress(data))
    with zipfile.ZipFile(tmp_path / "v.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("v.csv", data)
    paths = list(tmp_path.iterdir())
    for path in paths:
        assert_is_the_example(cw.read_votes(path))
    monkeypatch.setattr(files, "MAX_BYTES", 2000)
    for path in paths:
        assert path.stat().st_size < 2000
        with pytest.raises(ValueError, match="past the limit"):
            cw.read_votes(path)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("v.sav", "an SPSS file"),
        ("v.RData", "an R file"),
        ("v.xls", "older or binary Excel"),
        ("v.xlsx", "cannot be read"),
        ("v.csv.gz", "cannot be read"),
    ],
)
def test_other_formats_and_damaged_files_are_refused(tmp_path, name, message):
    (tmp_path / name).write_text(LONG)
    with pytest.raises(ValueError, match=f"{name}: .*{message}"):
        cw.read_votes(tmp_path / name)


@pytest.fixture
def book():
    book = openpyxl.Workbook()
    book.active.append(["voter", "old"])
    book.active.sheet_state = "hidden"
    book.active = sheet = book.create_sheet("Votes")
    rows = ["Spring"], ["group", "tax", "war", "note"], ["A", "y", "n", "#REF!"], [None, "y", "y"]
    for row in (*rows, ["B", "n"]):
        sheet.append(row)
    for cells in ("A1:D1", "A3:A4", "B5:C5"):
        sheet.merge_cells(cells)
    return book


def test_merged_cells_of_the_first_visible_sheet(book, tmp_path):
    book.save(tmp_path / "v.xlsx")
    sample = cw.read_votes(tmp_path / "v.xlsx", voters="rows", ignore=3)
    assert (sample.groups, sample.margins.tolist()) == (("A", "B"), [[2, -1], [0, -1]])


@pytest.mark.parametrize(("entry", "fault"), [("#N/A", "the error #N/A"), ("=B3", "a formula")])
def test_a_cell_without_a_value_is_no_absence(book, tmp_path, entry, fault):
    book["Votes"]["C4"] = entry
    book.save(tmp_path / "v.xlsx")
    with pytest.raises(ValueError, match=f"cell C4 of sheet 'Votes' holds {fault}"):
        cw.read_votes(tmp_path / "v.xlsx", voters="rows", ignore="note")


@pytest.mark.parametrize(("result", "margin"), [("y", 0), ("", -1)])
def test_a_calculated_formula_gives_its_result(book, tmp_path, result, margin):
    book["Votes"]["C4"] = "=B3"
    book.save(tmp_path / "written.xlsx")
    with (
        zipfile.ZipFile(tmp_path / "written.xlsx") as written,
        zipfile.ZipFile(tmp_path / "v.xlsx", "w") as calculated,
    ):
        cell = f'<c r="C4" t="str"><f>B3</f><v>{result}</v></c>'.encode()
        for name in written.namelist():
            calculated.writestr(name, re.sub(b'<c r="C4".*?</c>', cell, written.read(name)))
    assert cw.read_votes(tmp_path / "v.xlsx", voters="rows", ignore="note").margins[1, 0] == margin


def test_several_files_are_joined_by_header(tmp_path):
    first, second = tmp_path / "a.csv", tmp_path / "b.csv"
    first.write_text("ballot,voter,choice,day\n1,a,y,mon\n1,b,y,mon\n")
    second.write_text("Choice;Voter;Ballot\nn;a;1\n")
    sample = cw.read_votes([first, second], ballot=["file", "ballot"])
    assert sample.margins.tolist() == [2, -1]
    assert sample.ballot_labels.tolist() == [(str(first), 1), (str(second), 1)]
    with pytest.raises(ValueError, match=r"row 2 of .*a\.csv and row 2 of .*b\.csv both have"):
        cw.read_votes([first, second])
    with pytest.raises(ValueError, match=r"b\.csv has no column 'day'"):
        cw.read_votes([first, second], ballot="day")
    with pytest.raises(ValueError, match="given twice"):
        cw.read_votes([first, str(first)])


def test_several_wide_tables_keep_their_own_members():
    spring = pd.DataFrame({"group": list("AAB"), "v1": list("yyn")})
    autumn = pd.DataFrame({"group": list("CAAA"), "v2": list("ynn?")})
    sample = cw.read_votes([spring, autumn], voters="rows")
    assert (sample.groups, sample.ballot_labels.tolist()) == (("A", "B", "C"), ["v1", "v2"])
    assert sample.margins.tolist() == [[2, -1, 0], [-2, 0, 1]]
    assert sample.population.tolist() == [[2, 1, 0], [3, 0, 1]]
    again = [spring, autumn.rename(columns={"v2": "v1"})]
    with pytest.raises(ValueError, match="table 2 has the ballot 'v1'"):
        cw.read_votes(again, voters="rows")
    by_file = cw.read_votes(again, voters="rows", ballot="file")
    assert by_file.population.tolist() == sample.population.tolist()


def test_labelled_options_are_matched_by_label():
    table = pd.DataFrame({"a": ["y"], "b": ["y"], "c": ["n"]})
    groups, sizes = pd.Series({"c": "Y", "a": "X", "b": "X"}), pd.Series({"Y": 5, "X": 70})
    sample = cw.read_votes(table, voters="columns", group=groups, population=sizes)
    assert (sample.margins.tolist(), sample.population.tolist()) == ([[2, -1]], [[70, 5]])
    with pytest.raises(ValueError, match="no group at voter 'c'"):
        cw.read_votes(table, voters="columns", group=groups.rename({"c": "z"}))
    with pytest.raises(ValueError, match="no entry for the group 'X'"):
        cw.read_votes(table, voters="columns", group=groups, population=sizes.rename({"X": "W"}))
