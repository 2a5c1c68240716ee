"""JSON on standard output. It is apart from `terminal`, so that `status --json` need not import rich."""

import json
import math
from typing import Any


def show_json(value: Any, indent: int | None = 2, flush: bool = True) -> None:
    """Infinity, which JSON lacks, becomes null. One of numpy's scalars becomes the plain value that it holds."""
    print(json.dumps(_finite(value), indent=indent, default=lambda scalar: scalar.item()), flush=flush)


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
