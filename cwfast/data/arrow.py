"""Tables and columns of other libraries, such as Polars, which come through Arrow's interface."""

from typing import Any


def convert_arrow(value: Any) -> Any:
    """Return an Arrow table as a DataFrame, a column as an array, and anything else unchanged."""
    is_arrow = hasattr(value, "__arrow_c_stream__") or hasattr(value, "__arrow_c_array__")
    if not is_arrow or hasattr(value, "iloc"):  # pandas has the interface too
        return value
    import pyarrow as pa

    chunks = pa.chunked_array(value)
    if pa.types.is_struct(chunks.type):
        return pa.table(value).to_pandas()
    return chunks.to_pandas().to_numpy()
