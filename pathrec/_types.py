"""Short names for array types."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
# A scipy CSR array. Its stubs cannot follow arithmetic on mixed dtypes, so the name only documents.
Sparse = Any
