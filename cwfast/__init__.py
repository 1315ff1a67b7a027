"""The Curie-Weiss model of voting: exact at any population, and fast.

The public names are listed in ``__init__.pyi``. Each loads when it is first used, so importing the
package costs almost nothing.
"""

import sys

import lazy_loader

if sys.version_info >= (3, 15) and sys.get_lazy_imports() == "all":
    from cwfast._support.eager_imports import install_import_filter

    install_import_filter()

__version__ = "0.2.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
