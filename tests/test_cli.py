"""The command line."""

import io
import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cwfast as cw
from cwfast.cli import main

ROOT = Path(__file__).parents[1]
COMMANDS = ["fit", "weights", "study", "validate", "table", "sample"]


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")

    def run(line, status=0):
        try:
            found = main(shlex.split(line))
        except SystemExit as stop:
            found = stop.code
        out, err = capsys.readouterr()
        assert found == status, err
        return err if status else out

    return run


def table(text):
    return pd.read_csv(io.StringIO(text))


@pytest.mark.parametrize("command", COMMANDS)
def test_each_helps_example_runs_in_every_format(run, command):
    example = (
        run(f"{command} --help")
        .split("example:\n  cwfast ")[1]
        .replace("--full", "")
        .replace("--output drawn.csv", "")
    )
    assert run(f"{example} --plot out.png").strip()
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")
    assert run(f"{example} --output out.json") == ""
    rows = pd.DataFrame(json.loads(Path("out.json").read_text()))
    written = table(run(f"{example} --format csv"))
    assert len(rows) == len(written) > 0
    assert list(rows) == list(written)


@pytest.mark.parametrize("options", ["", "--votes", "--observed 20", "--observed 20 --votes"])
@pytest.mark.parametrize("ending", ["csv", "json"])
def test_what_sample_writes_fit_reads(run, options, ending):
    run(
        f"sample --beta -1e0 1.4 --population 31 1e2 --ballots 300 --seed 1 {options} --output "
        f"drawn.{ending}"
    )
    fitted = table(run(f"fit drawn.{ending} --level 0.999 --format csv"))
    assert fitted.population.tolist() == [31, 100]
    assert ((fitted.low < [-1, 1.4]) & (fitted.high > [-1, 1.4])).all()
    assert (fitted.high < [0.5, 1.6]).all()  # or an interval without ends would pass


def test_the_command_agrees_with_the_library(run):
    fitted = cw.fit(cw.read_votes("examples/simulated-council.csv"), method="moment")
    weights = table(run("weights examples/simulated-council.csv --method moment --format csv"))
    assert weights.beta.tolist() == pytest.approx(fitted.beta, rel=1e-14)
    assert weights.weight.tolist() == pytest.approx(fitted.weights().weight, rel=1e-14)
    assert "square root" in run("weights examples/simulated-council.csv --compare")


def test_infinite_estimates_and_hostile_labels(run):
    Path("v.csv").write_text(
        "ballot,group,yes,no\n1,=1+1,5,0\n2,=1+1,0,5\n1,@x,2,2\n2,@x,2,2\n1,-lone,1,0\n"
    )
    rows = json.loads(
        run("fit v.csv --population voters --format json"), parse_constant=pytest.fail
    )
    assert [(row["group"], row["beta"]) for row in rows] == [
        ("=1+1", "inf"),
        ("@x", "-inf"),
        ("-lone", None),
    ]
    assert table(run("fit v.csv --population voters --format csv")).group.tolist() == [
        "'=1+1",
        "'@x",
        "'-lone",
    ]


def test_codes_and_populations_by_group(run):
    Path("v.csv").write_text("party,a,b\nX,1,-1\nX,0,-1\nX,1,1\n")
    line = "fit v.csv --layout wide --voters rows --group party"
    assert "unknown code '0' at row 3, column 'a'. Pass --codes to" in run(line, 1)
    assert (
        table(run(f"{line} --codes 0=absent -1=no --population X=1e3 --format csv")).population[0]
        == 1000
    )


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("fit missing.csv", 1, "No such file"),
        (
            "fit examples/simulated-parliament.csv --layout wide",
            1,
            "--voters rows or --voters columns",
        ),
        ("fit examples/simulated-council.csv --method best", 2, "invalid choice"),
        (
            "fit examples/simulated-council.csv --output examples/simulated-council.csv",
            1,
            "overwritten",
        ),
        ("table --beta nan --population 3", 1, "beta"),
        ("table --beta 1 --population 3 --output no/out.csv", 1, "folder does not exist"),
        ("table --beta 1 --population 3 --plot out.doc", 1, "picture format"),
        ("study --beta 1 --population 9 --ballots 5 --observed 10", 1, "in the cell"),
        ("sample --beta 1 --population 1e15 --ballots 9 --votes", 1, "GB"),
        ("", 2, "required"),
    ],
)
def test_an_error_is_one_line(run, line, status, message):
    (error,) = run(line, status).splitlines()
    assert message in error


def test_negative_values_are_not_taken_for_options(run):
    assert table(run("table --beta -1e0 -inf -.5 --population 4 --format csv")).beta.tolist() == [
        -1,
        -float("inf"),
        -0.5,
    ]
    Path("-1.csv").write_text("-2,a,b\nX,1,-3\nX,1,1\n")
    line = "fit -1.csv --voters rows --group -2 --codes -3=no --format csv"
    assert table(run(line)).unanimous.tolist() == [0.5]


def test_an_error_leaves_the_users_text_alone(run):
    Path("group=A").mkdir()
    Path("group=A/two  spaces.csv").write_text("header=False,x\n1,2\n")
    error = run("fit 'group=A/two  spaces.csv' --yes 'no=1' --no x --population 9", 1)
    assert "--yes no=1 names no column; the header has 'header=False', 'x'." in error
    assert "'group=A/votes.csv'" in run("fit group=A/votes.csv", 1)
    assert "group=A/two  spaces.csv: " in run("fit 'group=A/two  spaces.csv' --skiprows 9", 1)


def weigh(run, rows, options="", header="ballot,group,yes,no,population"):
    Path("v.csv").write_text("\n".join([header, *rows]))
    return table(run(f"weights v.csv {options} --format csv")).set_index("group")


@pytest.mark.parametrize(
    "labels",
    [
        ("10", "9", "2"),
        ("10.5", "10.25", "9"),
        ("2011-02-01", "2010-12-30", "1980-01-01"),
        ("01.02.2011", "30.01.2011", "05.05.1980"),
        ("2/1/2011", "1/30/2011", "12/31/1980"),
        ("3 Feb 2011", "30 Jan 2011", "9 Sep 1980"),
    ],
)
def test_the_latest_ballot_is_found_by_its_label(run, labels):
    latest, earlier, earliest = labels
    found = weigh(run, [f"{earlier},A,9,3,20", f"{latest},A,4,9,30", f"{earliest},A,9,5,40"])
    assert found.population.A == 30
    assert f"each group's N on ballot {latest}, the latest" == found.weighed_at.A


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("ballot,yes,no,population|tax,4,1,9|war,1,2,5", "", "do not say which is latest"),
        ("ballot,yes,no,population|3/4/2011,4,1,9|4/3/2011,1,2,5", "", "which is latest"),
        ("yes,no,population|4,1,9|1,2,5", "", "which is latest"),
        ("ballot,yes,no|1,8,1|2,1,4", "--population voters", "only those who took part"),
        (
            "ballot,voter,choice|" + "|".join(f"{1 + i // 9},{i % 9},y" for i in range(14)),
            "",
            "only those who took part",
        ),
    ],
)
def test_a_size_that_is_unclear_is_asked_for(run, text, options, cause):
    header, *rows = text.split("|")
    for size, expected in (("latest", 5), ("largest", 9), ("70", 70)):
        assert weigh(run, rows, f"{options} --size {size}", header).population.tolist() == [
            expected
        ]
    error = run(f"weights v.csv {options}", 1)
    assert cause in error
    assert "--size-file" in error


RENAMED = ["1,Big,9,2,11", "1,Was,4,1,5", "2,Big,1,10,11", "2,Is,1,4,5"]


def test_a_group_that_has_gone_gets_no_weight_unasked(run):
    found = weigh(run, RENAMED)
    assert found.weight.isna().tolist() == [False, True, False]
    assert found.share.Big == pytest.approx(found.weight.Big / (found.weight.Big + found.weight.Is))
    assert "--size" in found.note.Was
    text = run("weights v.csv --compare")
    assert "Was: no weight" in text
    assert "square root" in text
    assert "'Was' cast no vote at the end" in run("weights v.csv --population 11", 1)


@pytest.mark.parametrize(
    "sizes",
    [
        "was,7\nBig,101\nIs,0",
        "Land;Seats\nIs;0\nBig;101\nWas;7",
        "size,x,group\n101,,Big\n7,,Was\n0,,Is",
    ],
)
def test_sizes_from_a_file(run, sizes):
    Path("sizes.csv").write_text(sizes)
    found = weigh(run, RENAMED, "--size-file sizes.csv")
    assert found.population.tolist() == [101, 7, 0]
    assert found.equals(weigh(run, RENAMED, "--size Big=101 Was=7 Is=0"))
    assert "overwritten" in run("weights v.csv --size-file sizes.csv --output sizes.csv", 1)


def test_weights_take_a_kind_and_carry_the_misfit(run):
    found = weigh(run, ["1,A,70,30,100", "1,B,20,30,50"], "--kind likelihood")
    assert ((found.low < found.weight) & (found.weight < found.high)).all()
    always_yes = [f"{i},A,{70 + i % 9},{30 - i % 9},100" for i in range(30)]
    misfit = weigh(run, always_yes).misfit.A
    assert "yes" in misfit
    assert set(table(run("weights v.csv --compare --format csv")).misfit) == {f"A: {misfit}"}


def test_several_files(run):
    Path("a.csv").write_text("ballot,yes,no\n1,5,1\n")
    Path("b.csv").write_text("no,yes,ballot\n5,1,2\n4,4,3\n")
    assert table(run("fit a.csv b.csv --population 9 --format csv")).ballots.tolist() == [3]


def test_a_failed_write_leaves_the_old_file(run, monkeypatch, tmp_path):
    def fail(_):
        raise OSError(28, "No space left on device")

    Path("out.csv").write_text("old")
    monkeypatch.setattr("os.fsync", fail)
    assert "No space left" in run("table --beta 1 --population 3 --output out.csv", 1)
    assert Path("out.csv").read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["examples", "out.csv"]


def test_help_does_not_import_numba(python):
    code = """
        import atexit, runpy, sys

        atexit.register(lambda: print("numba" in sys.modules))
        sys.argv[1:] = ["fit", "--help"]
        runpy.run_module("cwfast")
    """
    assert python(code).split()[-1] == "False"


@pytest.mark.parametrize(
    "text",
    [
        "beta,population,observed,=plan\n0.5,1e6,1000,01\n1.5,400,,=b\n",
        "My cells\n\nBeta;POPULATION;observed;=plan;\n0,5;1.000.000;1 000;01;\n1,5;400;;=b;\n",
    ],
)
def test_a_study_of_a_file_of_cells_is_saved_and_printed(run, text, capsys):
    Path("cells.csv").write_text(text)
    line = "study --cells cells.csv --ballots 9 20 --null 1 --methods moment --seed 1 --keep"
    first = run(f"{line} --checkpoint run --format csv --plot power.png")
    cells = [{"beta": 0.5, "population": 10**6, "observed": 1000}, {"beta": 1.5, "population": 400}]
    want = cw.study(ballots=[9, 20], null=1, cells=cells, methods="moment", rng=1).to_frame()
    assert table(first).rejection.tolist() == want.rejection.tolist()
    assert table(first)["'=plan"].tolist() == ["01", "01", "'=b", "'=b"]
    assert run("study run --format csv") == first
    assert "--seed does not apply to a saved study" in run("study run --seed 2", 1)
    next(Path("run").glob("block-*")).unlink()
    assert "it has 3,000 of its 4,000 replicates" in run("study run")
    Path("cells.csv").write_text(text.replace("5", "x", 1))
    assert "is not a number" in run(line, 1)


def test_weights_are_called_optimal_only_where_the_model_holds(run):
    assert "Optimal weights" in run("weights examples/simulated-council.csv")
    shock = np.random.default_rng(1).normal(0, 0.3, (90, 1))
    yes = (
        cw.CurieWeiss(0, [901, 101, 101], shock).sample_margins(1, rng=1)[0] + [901, 101, 101]
    ) // 2
    counts = pd.DataFrame(
        np.hstack([yes, [901, 101, 101] - yes]), columns=[f"{g}-{v}" for v in "yn" for g in "abc"]
    )
    counts.to_csv("v.csv", index=False)
    line = "weights v.csv --yes *-y --no *-n --population voters"
    text, rows = run(line), table(run(f"{line} --format csv"))
    assert "Optimal" not in text
    assert f"the {rows.best_rule[0]} weights do best" in text
    found = cw.empirical_weights(cw.Sample.from_counts(yes, [901, 101, 101] - yes, "voters"), rng=0)
    assert rows.empirical_weight.tolist() == pytest.approx(found.weight)
    assert rows.held_out_empirical[0] == pytest.approx(found.held_out_deficit)


def test_compile_says_where_the_kernels_are(run, monkeypatch):
    from cwfast._kernels.compile import loading, storage

    kernels = loading.all_kernels()
    assert "cwfast._kernels.law.birth_death.climb" in [kernel.name for kernel in kernels]
    monkeypatch.setattr(loading, "all_kernels", lambda: kernels[:2])
    assert str(storage.folder()) in run("compile")
    assert all(storage.holds(kernel.function) for kernel in kernels[:2])
    assert "workers must be at least 1" in run("compile --workers 0", 1)
