"""Everything works under ``python -X lazy_imports=all``."""

import sys

import pytest

pytestmark = pytest.mark.skipif(sys.version_info < (3, 15), reason="needs lazy imports")


def test_a_kernel_compiles(python, tmp_path):
    code = """
        import cwfast as cw
        print(cw.magnetization(1.5).round(9))
    """
    assert python(code, PYTHON_LAZY_IMPORTS="all", NUMBA_CACHE_DIR=tmp_path) == "0.858559637\n"


def test_results_equal_those_with_eager_imports(python):
    code = """
        import runpy, sys
        from concurrent.futures import ProcessPoolExecutor
        from math import sqrt
        import numba, numpy as np
        import cwfast as cw

        def estimate(batch):
            return batch.margins.mean(axis=1) / sqrt(2)  # sqrt is still unresolved when pickled

        if __name__ == "__main__":
            print(cw.fit(cw.Sample.from_margins(np.array([2, 4, -6]), 10)))
            with ProcessPoolExecutor(1) as executor:
                methods = ["mle", estimate]
                print(cw.study(0.5, 50, 9, methods=methods, rng=1, executor=executor).to_frame())
            print(numba.njit(lambda: cw.scalar.magnetization(1.5, 0.1))())

            with open("votes.csv", "w") as file:
                file.write("yes,no\\n7,3\\n4,6\\n2,8\\n")
            sys.argv[1:] = ["fit", "votes.csv", "--population", "10", "--plot", "fit.svg"]
            runpy.run_module("cwfast", run_name="__main__")
    """
    assert python(code, PYTHON_LAZY_IMPORTS="all") == python(code)


def test_the_programs_own_imports_and_filter_are_unchanged(python):
    code = """
        import sys
        sys.set_lazy_imports_filter(lambda importer, imported, names: imported != "colorsys")
        import cwfast as cw

        cw.magnetization
        import colorsys, wave
        print("colorsys" in sys.modules, "wave" in sys.modules)
    """
    assert python(code, PYTHON_LAZY_IMPORTS="all").split() == ["True", "False"]
