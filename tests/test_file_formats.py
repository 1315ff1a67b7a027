"""Encodings, damaged rows, archives, and the tables of other libraries."""

import gzip
import io
import json
import tarfile
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import cwfast as cw

HEADER = "ballot,group,yes,no,population\n"
COLUMNS = {
    "ballot": [1, 2],
    "group": ["A", "A"],
    "yes": [6, 2],
    "no": [4, 8],
    "population": [12, 12],
}
COUNTS = pd.DataFrame(COLUMNS).to_csv(index=False)
TABLE_TYPES = {"polars": pl.DataFrame, "table": pa.table, "batch": pa.record_batch}


def read_bytes(directory, data, name="votes.csv", **options):
    (directory / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return cw.read_votes(directory / name, **options)


def assert_has_the_counts(sample):
    assert (sample.margins.tolist(), sample.groups) == ([[2], [-6]], ("A",))


def test_valid_utf8_is_always_read_as_utf8(tmp_path):
    rng = np.random.default_rng(1)
    for first, last in [(0x4E00, 0x9FFF), (0xC0, 0x17F), (0x410, 0x44F), (0xAC00, 0xD7A3)] * 25:
        label = "".join(map(chr, rng.integers(first, last, rng.integers(1, 4))))
        sample = read_bytes(tmp_path, f"{HEADER}1,{label},3,2,5\n")
        assert (sample.groups, sample.notes) == ((label,), ())


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_first_accent_at_the_end_of_a_long_file(tmp_path, encoding):
    rows = "".join(f"{ballot},Basel,3,2,5\n" for ballot in range(30_000))
    sample = read_bytes(tmp_path, f"{HEADER}{rows}1,Zürich,3,2,5\n".encode(encoding))
    assert sample.groups == ("Basel", "Zürich")


def test_summary_names_an_assumed_code_page(tmp_path):
    data = f"{HEADER}1,Łódź,3,2,5\n2,Łódź,5,0,5\n".encode("cp1250")
    summary = " ".join(cw.fit(read_bytes(tmp_path, data)).summary().split())
    assert "(cp1252)" in summary
    assert "encoding=" in summary
    declared = read_bytes(tmp_path, data, encoding="cp1250")
    assert (declared.groups, declared.notes) == (("Łódź",), ())


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["1,y,n,y", "2,y", "3,n,n,n"], "row 5 has 2 cells, and row 3 has 4: '2,y'"),
        (["1,y,n,y", "", " ", ",,", "2,y,n"], "row 8 has 3 cells"),
        (["1,y,n", "2,y,n"], "row 4 has 3 cells"),
        (["1,y,n,y", '2,y,n,"n', "3,n,n,n"], "row 5 has a quote that is never closed"),
        (["1,y,n,y", '2,"y,n,n', "3,n,n,n"], "row 5 has a quote that is never closed"),
        (["1,y,n,y", " ", "2,y,maybe,y"], "'maybe' at row 6"),
    ],
)
def test_damaged_row_is_named(tmp_path, rows, message, newline):
    text = newline.join(['"A title\non two lines"', "", "ballot,a,b,c", *rows])
    with pytest.raises(ValueError, match=message):
        read_bytes(tmp_path, text, voters="columns")


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("ballot,a,b,c,\n1,y,n,y\n2,n,n,\n", {}),
        ("ballot,a,b,c,\n1,y,n,y,\n2,n,n,,\n\n  \n,\n", {}),
        ('ballot, "a, b", b, c\n"1, ""x""", "y", n, y\n2, n, "n", ""', {}),
        ("ballot  a b   c\n  1  y n y\n  2 n  n ?\n", {"separator": " "}),
    ],
)
def test_padding_and_blank_rows_are_not_damage(tmp_path, text, options):
    sample = read_bytes(tmp_path, text, voters="columns", **options)
    assert (sample.margins.tolist(), sample.population.tolist()) == ([1, -2], [3, 3])
    assert sample.ballot_labels[0] in (1, '1, "x"')


def test_json_lines(tmp_path):
    lines = [json.dumps(row) for row in pd.DataFrame(COLUMNS).to_dict("records")]
    text = "\r\n".join([*lines, "", ""])
    assert_has_the_counts(read_bytes(tmp_path, text.encode("utf-8-sig"), "votes.jsonl"))
    assert_has_the_counts(read_bytes(tmp_path, gzip.compress(text.encode()), "votes.ndjson.gz"))
    with pytest.raises(ValueError, match="line 2 is not JSON"):
        read_bytes(tmp_path, f"{lines[0]}\n{lines[1][:-1]}", "votes.jsonl")


def test_stata_values_that_share_a_label(tmp_path):
    frame = pd.DataFrame({"a": [1, 2, 3], "b": [2, 2, 4]}, dtype=np.int8)
    labels = {1: "Yea", 2: "Yea", 3: "Nay", 4: "Nay"}
    frame.to_stata(tmp_path / "v.dta", write_index=False, value_labels={"a": labels, "b": labels})
    assert cw.read_votes(tmp_path / "v.dta", voters="columns").margins.tolist() == [2, 2, -2]


def test_parquet_directory_and_feather(tmp_path):
    pd.DataFrame(COLUMNS).to_parquet(tmp_path / "votes", partition_cols=["ballot"])
    (tmp_path / "votes" / "_SUCCESS").touch()
    assert_has_the_counts(cw.read_votes(tmp_path / "votes"))
    pl.DataFrame(COLUMNS).write_ipc(tmp_path / "votes.arrow")
    assert_has_the_counts(cw.read_votes(tmp_path / "votes.arrow"))
    (tmp_path / "empty").mkdir()
    with pytest.raises(ValueError, match="directory without Parquet files"):
        cw.read_votes(tmp_path / "empty")


def test_archives_from_macos(tmp_path):
    workbook = io.BytesIO()
    pd.DataFrame(COLUMNS).to_excel(workbook, index=False)
    with zipfile.ZipFile(tmp_path / "Archive.zip", "w") as archive:
        archive.mkdir("data")
        archive.writestr("data/votes.xlsx", workbook.getvalue())
        archive.writestr("data/.DS_Store", b"\0")
        archive.writestr("__MACOSX/data/._votes.xlsx", b"\0")
    assert_has_the_counts(cw.read_votes(tmp_path / "Archive.zip"))
    (tmp_path / "votes.csv").write_text(COUNTS)
    with tarfile.open(tmp_path / "votes.tgz", "w:gz") as archive:
        for name in ("._votes.csv", "votes.csv"):
            archive.add(tmp_path / "votes.csv", name)
    assert_has_the_counts(cw.read_votes(tmp_path / "votes.tgz"))
    with zipfile.ZipFile(tmp_path / "Archive.zip", "a") as archive:
        archive.writestr("readme.txt", "")
    with pytest.raises(ValueError, match="must hold one file, and it holds 2"):
        cw.read_votes(tmp_path / "Archive.zip")


def test_zstandard(tmp_path):
    zstd = pytest.importorskip("compression.zstd")
    assert_has_the_counts(read_bytes(tmp_path, zstd.compress(COUNTS.encode()), "votes.csv.zst"))


@pytest.mark.parametrize("name", TABLE_TYPES)
def test_arrow_tables_go_where_data_frames_do(name):
    def run_all(table):
        yes, no = table({"A": [6, None], "B": [1, 3]}), table({"B": [4, 2], "A": [4, None]})
        long = table({"ballot": [1, 1, 1], "voter": ["01", "1", "c"], "choice": ["y", None, "n"]})
        members = table({"voter": ["c", "1", "01"], "group": ["L", "R", "R"]})
        cells = table({"beta": [0.5, 1.5], "observed": [None, 5], "label": ["x", "y"]})

        def give_table(batch):
            return table({"estimate": batch.margins[:, 0].tolist()})

        return [
            cw.read_votes(table(COLUMNS)),
            cw.read_votes(long, members=members),
            cw.Sample.from_votes(
                table({"a": ["y", None], "b": ["n", "n"]}), groups={"b": 1, "a": 2}
            ),
            cw.Sample.from_counts(yes, no, table({"B": [5, 6], "A": [10, 11]})),
            cw.Sample.from_margins(
                table({"A": [3, None], "B": [1, -1]}), table({"B": [5, 7], "A": [5, 7]})
            ),
            cw.study(population=9, ballots=3, cells=cells, methods=give_table, replicates=9, rng=1),
        ]

    results = run_all(TABLE_TYPES[name])
    assert results == run_all(pd.DataFrame)
    assert results[3].margins.tolist() == [[2, -3], [0, 1]]


@pytest.mark.parametrize("column", [pl.Series, pa.array])
def test_arrow_columns_go_where_arrays_do(column):
    sample = cw.Sample.from_margins(column([3, None, -1, 5]), column([5, 5, 7, 7]))
    assert sample == cw.Sample.from_margins([3, np.nan, -1, 5], [5, 5, 7, 7])
    assert sample.select(column([True, False, True, False])).margins.tolist() == [3, -1]
    assert cw.fit(sample, cluster=column(list("aabb"))) == cw.fit(sample, cluster=list("aabb"))


def test_unclear_masks_are_refused():
    sample = cw.Sample.from_margins([3, 1, -1, 5], 5)
    with pytest.raises(ValueError, match="could be a mask or a list of labels"):
        sample.select(np.array([1, 0, 1, 1]))
    assert sample.select([1, 0]).margins.tolist() == [3, 1]
    mask = np.ma.array([True, True, False, True], mask=[0, 1, 0, 0])
    with pytest.raises(ValueError, match="masked entries"):
        sample.select(mask)
    with pytest.raises(ValueError, match="missing entries"):
        sample.select(pd.array([True, None, False, True], "boolean"))
    with pytest.raises(ValueError, match="cluster has no label for ballot 1"):
        cw.fit(sample, cluster=np.ma.array([1, 1, 2, 2], mask=mask.mask))
