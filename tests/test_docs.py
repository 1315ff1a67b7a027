"""The examples in docstrings, pages and notebooks run, and say what is true."""

import dataclasses
import doctest
import importlib
import inspect
import pkgutil
import re
import shlex
import typing
from functools import cached_property
from pathlib import Path

import numpy as np
import pytest

import cwfast as cw
from cwfast.cli import main

ROOT = Path(__file__).parents[1]
PUBLIC = [cw, *filter(inspect.ismodule, (getattr(cw, name) for name in cw.__all__))]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MODULES = [
    name
    for _, name, _ in pkgutil.walk_packages(cw.__path__, "cwfast.")
    if not re.search(r"\._|gpu", name)
]


@pytest.mark.parametrize("name", ["cwfast", *MODULES])
def test_docstring_examples(name):
    module = importlib.import_module(name)
    failed, attempted = doctest.testmod(module, extraglobs={"cw": cw, "np": np})
    assert (failed, attempted) == (0, inspect.getsource(module).count(">>> "))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_and_links(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    text = page.read_text(encoding="utf-8")
    code = "\n".join(re.findall(r"```pycon\n(.*?)```", text, re.DOTALL))
    example = doctest.DocTestParser().get_doctest(code, {"cw": cw, "np": np}, page.name, None, 0)
    assert not doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(example).failed
    for command in re.findall(r"^\$ cwfast (.*)", text, re.MULTILINE):
        assert main(shlex.split(command)) == 0
    for link in re.findall(r"\]\(([^)#:]+)[)#]", text):
        assert (page.parent / link).exists()


def is_documented_kind(member):
    return callable(member) or isinstance(
        member, property | classmethod | staticmethod | cached_property
    )


def test_every_public_name_has_a_docstring():
    for module in PUBLIC:
        for value in (getattr(module, name) for name in module.__all__):
            ancestry = inspect.getmro(value) if inspect.isclass(value) else []
            members = [
                item for c in ancestry if "cwfast" in c.__module__ for item in vars(c).items()
            ]
            methods = [
                member for name, member in members if is_documented_kind(member) and name[0] != "_"
            ]
            assert all(each.__doc__ for each in (value, *methods)), value
            fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else []
            words = re.findall(r"\w+", value.__doc__)
            assert [f.name for f in fields if f.name[0] != "_" and f.name not in words] == [], value


def own_classes_in(annotation):
    if inspect.isclass(annotation) and annotation.__module__.startswith("cwfast"):
        yield annotation
    for part in typing.get_args(annotation):
        yield from own_classes_in(part)


def test_the_reference_has_every_class_that_users_are_handed():
    listed = re.findall(r"^   ~(\S+)$", (ROOT / "docs/reference.rst").read_text("utf-8"), re.M)
    covered = [getattr(module, name) for module in PUBLIC for name in module.__all__]
    covered += map(pkgutil.resolve_name, listed)
    handed = []
    for value in covered:
        members = inspect.getmembers_static(value) if inspect.isclass(value) else []
        callables = [value, *(member for name, member in members if name[0] != "_")]
        for each in callables:
            annotations = getattr(getattr(each, "fget", each), "__annotations__", {})
            names = annotations if inspect.isclass(each) else {"return"} & set(annotations)
            handed += [annotations[name] for name in names if name[0] != "_"]
    found = {each for annotation in handed for each in own_classes_in(annotation)}
    assert cw.FieldComparison in found
    assert not [each for each in found if each not in covered]


def test_the_readme_links_to_every_page():
    text = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in text] == []


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")  # Jupyter's own
@pytest.mark.parametrize(
    "path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.stem
)
def test_notebooks(path):
    import nbclient
    import nbformat

    notebook = nbclient.execute(nbformat.read(path, 4))
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
