"""Gives an interpreter that is a copy of another one random streams of its own."""
from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def reseed() -> None:
    loaded: dict[str, Any] = sys.modules
    for name in "random", "numpy.random":
        if hasattr(loaded.get(name), "seed"):
            loaded[name].seed()
    if "_ssl" in loaded:
        loaded["_ssl"].RAND_add(os.urandom(48), 48.0)
    if "tempfile" in loaded:
        loaded["tempfile"]._name_sequence = None
