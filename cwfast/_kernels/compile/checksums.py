"""Cache files that end in a checksum. Numba would execute corrupt machine code unchecked."""

import contextlib
import hashlib
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from numba.core.caching import IndexDataCacheFile

_CHECKSUM_SIZE = hashlib.sha256().digest_size


def _compute_checksum(path: str, content: bytes) -> bytes:
    """The file name is included, so that another kernel's intact file does not pass."""
    return hashlib.sha256(Path(path).name.encode() + content).digest()


def _verify_checksum(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):  # Numba treats that as a cache miss
        content = Path(path).read_bytes()
        if content[-_CHECKSUM_SIZE:] != _compute_checksum(path, content[:-_CHECKSUM_SIZE]):
            raise ValueError(f"the cache file {path} does not match its checksum")


class ChecksummedCacheFile(IndexDataCacheFile):  # type: ignore[misc]
    """Numba's index and data files. Unpickling ignores the checksum that follows the pickle."""

    @contextlib.contextmanager
    def _open_for_write(self, path: str) -> Iterator[io.BytesIO]:
        yield (buffer := io.BytesIO())
        with super()._open_for_write(path) as file:
            file.write(buffer.getvalue() + _compute_checksum(path, buffer.getvalue()))

    def _load_index(self) -> Any:
        _verify_checksum(self._index_path)
        return super()._load_index()

    def _load_data(self, name: str) -> Any:
        _verify_checksum(self._data_path(name))
        return super()._load_data(name)
