"""Finds the files that a cell has written, where no --out collects them."""
from __future__ import annotations

import os
import time

CLOCK_REALTIME_COARSE = 5  # which the times of files are taken from
MAX_VISITED, MAX_FOUND = 10_000, 100


def now() -> int:
    return time.clock_gettime_ns(CLOCK_REALTIME_COARSE)


def written_since(start: int, folder: str) -> list[str]:
    """An input may have been copied in the same tick as `start`, but keeps its earlier mtime."""
    found: list[str] = []
    folders, visited = [folder], 0
    while folders and visited < MAX_VISITED and len(found) < MAX_FOUND:
        try:
            for entry in os.scandir(folders.pop(0)):
                visited += 1
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                    continue
                status = entry.stat(follow_symlinks=False)
                if status.st_ctime_ns > start or status.st_ctime_ns == status.st_mtime_ns == start:
                    found.append(entry.path[len(folder) + 1:])
        except OSError:
            pass  # the cell has removed or locked it
    return sorted(found)[:MAX_FOUND]
