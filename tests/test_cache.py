"""The cache never serves the wrong code, and no fault in it stops a call."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

import cwfast as cw
from cwfast._kernels.compile import kernel, loading, signature, storage

PACKAGE = Path(cw.__file__).parent
# A kernel that compiles at once, with its helper in another file.
HELPER = """
from cwfast._kernels.compile import helper
@helper
def base():
    return {}
"""
KERNEL = """
from cwfast._kernels.base import base
from cwfast._kernels.compile import kernel
@kernel
def answer() -> int:
    return base()
"""
ANSWER = "from cwfast._kernels.answer import answer; print(answer())"


@pytest.fixture
def own_copy(tmp_path, monkeypatch):
    """A copy of the package with an empty cache. Return the file of its small kernel's helper."""
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    shutil.copytree(PACKAGE, tmp_path / "cwfast", ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "cwfast/_kernels/answer.py").write_text(KERNEL, encoding="utf-8")
    (path := tmp_path / "cwfast/_kernels/base.py").write_text(HELPER.format(1), encoding="utf-8")
    return path


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def triple(x: float) -> float:
    return 3.0 * x


def test_an_upgrade_under_a_live_process(python, own_copy, tmp_path):
    code = f"""
        from cwfast._kernels.answer import answer
        from cwfast._kernels.compile.storage import kernel_digest

        before = kernel_digest()
        open({str(own_copy)!r}, "w").write({HELPER.format(22)!r})
        print(answer(), kernel_digest() == before)
    """
    assert python(code).split() == ["1", "True"]
    assert python(ANSWER).strip() == "22"
    assert len(list((tmp_path / "home").rglob("*.nbc"))) == 1
    assert not list((tmp_path / "cwfast").rglob("*.nb?"))  # nothing that uninstalling would leave


@pytest.mark.slow
def test_a_kernel_imported_after_an_upgrade_is_not_kept_under_the_old_name(python, own_copy):
    upgrade = f"open({str(own_copy)!r}, 'w').write({HELPER.format(22)!r})"
    assert python(f"import cwfast._kernels.compile; {upgrade}; {ANSWER}").strip() == "22"
    own_copy.write_text(HELPER.format(1), encoding="utf-8")
    assert python(ANSWER).strip() == "1"


@pytest.mark.slow
def test_a_changed_helper_is_not_served_from_the_cache(python, own_copy, tmp_path):
    assert python(ANSWER).strip() == "1"
    own_copy.write_text(HELPER.format(22), encoding="utf-8")
    assert python(ANSWER).strip() == "22"
    assert len(list(tmp_path.rglob("*.nbc"))) == 1


@pytest.mark.parametrize(
    ("setting", "value"), [("CPU_NAME", "other"), ("CPU_FEATURES", "+other"), ("BOUNDSCHECK", 2)]
)
def test_other_machine_code_has_another_index(setting, value, own_cache, monkeypatch):
    monkeypatch.setattr(storage, "tag", storage.tag.__wrapped__)
    kernel(triple)(1.0)
    monkeypatch.setattr(numba.config, setting, value)
    assert not storage.holds(triple)
    kernel(triple)(1.0)
    assert len(list(own_cache.rglob("*.nbi"))) == 2


@pytest.mark.parametrize("suffix", [".nbi", ".nbc"])
@pytest.mark.parametrize("kept", [0, 40])
def test_a_damaged_file_is_replaced(suffix, kept, own_cache):
    kernel(triple)(1.0)
    (path,) = own_cache.rglob(f"*{suffix}")
    path.write_bytes(path.read_bytes()[:kept])
    assert kernel(triple)(2.0) == 6.0
    repaired = path.stat()
    assert repaired.st_size > 40
    assert kernel(triple)(3.0) == 9.0
    assert path.stat().st_mtime_ns == repaired.st_mtime_ns  # loaded, not compiled again


@pytest.mark.parametrize("suffix", [".nbi", ".nbc"])
@pytest.mark.parametrize("position", [0.0, 0.1, 0.5, 1.0])
def test_a_file_with_zeroed_bytes_is_never_unpickled(suffix, position, own_cache, monkeypatch):
    kernel(triple)(1.0)
    (path,) = own_cache.rglob(f"*{suffix}")
    content = bytearray(path.read_bytes())
    start = int(position * (len(content) - 64))
    while not any(content[start : start + 64]):
        start += 64
    content[start : start + 64] = bytes(64)
    path.write_bytes(content)
    with monkeypatch.context() as patch:  # pytest.fail is no Exception, so the loader lets it pass
        method_name = "_load_index" if suffix == ".nbi" else "_load_data"
        load = getattr(IndexDataCacheFile, method_name)

        def load_unless_corrupt(*arguments):
            if path.exists() and path.read_bytes() == content:
                pytest.fail("the corrupt file was loaded")
            return load(*arguments)

        patch.setattr(IndexDataCacheFile, method_name, load_unless_corrupt)
        assert kernel(triple)(2.0) == 6.0
    assert path.read_bytes() != content
    assert loading.Loader(triple, signature).load().stats.cache_hits


def negate(x: float) -> float:
    return -x


def test_another_kernels_data_file_is_not_loaded(own_cache):
    kernel(triple)(1.0)
    kernel(negate)(1.0)
    shutil.copy(*own_cache.rglob("*negate*.nbc"), *own_cache.rglob("*triple*.nbc"))
    assert kernel(triple)(2.0) == 6.0


USER_MODULE = """
import numba
import cwfast as cw

@numba.njit(cache=True)
def direct(beta):
    return cw.scalar.magnetization(beta, 0.1)

@numba.njit(cache=True)
def indirect(beta):
    return direct(beta)

@numba.guvectorize(["void(f8, f8[:])"], "()->()", cache=True)
def gufunc(beta, out):
    out[0] = direct(beta)

@numba.njit(cache=True)
def unrelated(beta):
    return beta
"""


@pytest.mark.slow
def test_a_users_cached_function_is_recompiled_after_an_upgrade(python, own_copy, tmp_path):
    (tmp_path / "user_module.py").write_text(USER_MODULE, encoding="utf-8")
    code = """
        from user_module import direct, gufunc, indirect, unrelated

        print(*(f"{function(0.0):.3f}" for function in (indirect, direct, gufunc, unrelated)))
        print(*(len(function.stats.cache_hits) for function in (indirect, direct, unrelated)))
    """

    def edit_source(name, old, new):
        path = tmp_path / "cwfast" / name
        path.write_text(path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")

    assert python(code) == "0.100 0.100 0.100 0.000\n0 0 0\n"
    assert python(code) == "0.100 0.100 0.100 0.000\n1 1 1\n"
    edit_source("_kernels/law/biased.py", "return math.copysign(", "return 2 * math.copysign(")
    assert python(code) == "0.199 0.199 0.199 0.000\n0 0 1\n"
    edit_source("scalar.py", "return biased_magnetization(", "return -biased_magnetization(")
    assert python(code) == "-0.199 -0.199 -0.199 0.000\n0 0 1\n"


def test_a_full_disk(own_cache, monkeypatch):
    def refuse(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "replace", refuse)
    assert kernel(triple)(2.0) == 6.0
    assert not list(own_cache.rglob("*.nb*"))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs resource limits")
@pytest.mark.parametrize("room", [0, 2000], ids=["for nothing", "for the index only"])
def test_a_disk_with_too_little_room(room, python, own_copy):
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))"
    assert python(f"{limit}; {ANSWER}", PYTHONDONTWRITEBYTECODE=1).strip() == "1"
    assert python(ANSWER).strip() == "1"


def test_an_install_with_nowhere_to_write(python, own_copy, tmp_path):
    for blocked in (own_copy.parent / "__pycache__", tmp_path / "home"):
        blocked.touch()  # a file, so that not even root can cache there
    assert python(ANSWER).strip() == "1"
    assert not list(tmp_path.rglob("*.nbc"))


def test_code_that_nothing_can_use_is_removed(own_cache):
    installations = storage.folder().parents[1]
    older = storage.folder().with_name("older")
    for folder in (older, installations / "gone", installations / "other", own_cache / "theirs"):
        folder.mkdir(parents=True)
    (installations / "gone/installed-at").write_bytes(os.fsencode(own_cache / "uninstalled"))
    (installations / "other/installed-at").write_bytes(os.fsencode(own_cache))
    kernel(triple)(1.0)
    assert not older.exists()
    assert set(installations.iterdir()) == {installations / "other", older.parent}
    assert (own_cache / "theirs").exists()
    assert str(own_cache) == numba.config.CACHE_DIR


@pytest.mark.slow
def test_eight_processes_share_one_empty_cache(tmp_path):
    code = (
        "import cwfast as cw, numpy as np; print(cw.magnetization(np.array([1.5], '{}')).round(9))"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    children = [
        subprocess.Popen(
            [sys.executable, "-c", code.format(dtype)],
            env=environment,
            stdout=subprocess.PIPE,
            text=True,
        )
        for dtype in ["f4", "f8"] * 4
    ]
    assert {child.communicate()[0].strip() for child in children} == {"[0.85855964]"}
    assert len(list(tmp_path.rglob("*.nbc"))) == 1
