"""The warm interpreter: imports modules ahead of a snapshot, and afterwards makes a cell
find what it would have found in a fresh interpreter, or says why it cannot."""
from __future__ import annotations

import atexit
import contextlib
import ctypes
import gc
import importlib
import io
import os
import random
import sys
import threading
import types
from typing import Any, Sequence

from mvbox_cells import randomness

# Read by the loader, libc, Python itself or a C library, where no hook sees it.
START_UP_PREFIXES = (
    "PYTHON", "LD_", "GLIBC_", "MALLOC_", "LANG", "LC_", "LOCPATH", "GCONV_", "TZ", "HOME",
    "OMP_", "OPENBLAS_", "GOTO", "MKL_", "BLIS_", "NPY_", "NUMPY_", "GFORTRAN_", "OPENSSL_",
    "FREETYPE_",
)
# Read from the working directory on import.
START_UP_FILES = ("matplotlibrc",)


class Preloaded:
    def __init__(self, modules: list[str], at_start: frozenset[str]) -> None:
        self.variables_read: set[str] = set()
        self.not_found: set[str] = set()
        self.import_watched(modules)

        self.environment = dict(os.environ)
        self.modules = frozenset(sys.modules) - {"__main__"}
        self.shadowable = {name.partition(".")[0] for name in self.modules} | self.not_found
        self.shadowable -= at_start | set(sys.builtin_module_names)
        self.libc = ctypes.CDLL(None)
        self.pid = os.getpid()

        gc.collect()
        self.generators = [item for item in gc.get_objects() if type(item) is random.Random]
        # The collector would otherwise write to, and so copy, every page of the snapshot.
        gc.freeze()

    def import_watched(self, modules: list[str]) -> None:
        """Imports, noting the variables that are read and the modules that are looked for."""
        environ_type: Any = type(os.environ)
        get = environ_type.__getitem__

        def watched_get(environ: object, name: str | bytes) -> object:
            # Copying the whole environment, for a subprocess, decides nothing.
            if sys._getframe(1).f_code.co_name != "__iter__":
                self.variables_read.add(os.fsdecode(name))
            return get(environ, name)

        environ_type.__getitem__ = watched_get
        sys.meta_path.append(self)
        for module in modules:
            importlib.import_module(module)
        sys.meta_path.remove(self)
        environ_type.__getitem__ = get

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> None:
        """As the last finder, this hears only of what no other has found."""
        self.not_found.add(name)

    def objection(self, variables: dict[str, str], task_modules: set[str]) -> str | None:
        """Why this interpreter cannot stand in for a fresh one, if it cannot."""
        for name, value in variables.items():
            if name == "HOME" and shares_folders(value, self.environment[name]):
                continue
            if value != self.environment.get(name) and (
                name in self.variables_read or name.startswith(START_UP_PREFIXES)
            ):
                return f"the variable {name} is read at start-up"
        for name in sorted(task_modules & self.shadowable):
            return f"the task's module {name} shadows a preloaded one"
        for name in filter(os.path.exists, START_UP_FILES):
            return f"the file {name} is read at start-up"
        return None

    def resume(self, variables: dict[str, str]) -> None:
        """Gives the restored interpreter its own environment, identity and randomness."""
        for name, value in variables.items():
            if value != self.environment.get(name):
                os.environ[name] = value
        for generator in self.generators:
            generator.seed()
        randomness.reseed()

        loaded: dict[str, Any] = sys.modules
        if "multiprocessing.process" in loaded:
            loaded["multiprocessing.process"].current_process().authkey = os.urandom(32)
        for module, cache in [
            ("tempfile", "tempdir"), ("uuid", "_node"), ("platform", "_uname_cache"),
        ]:
            if module in loaded:
                setattr(loaded[module], cache, None)

    def finish(self, status: int) -> int:
        """Ends as Python does, but spares taking the preloaded modules apart, which takes
        longer than many cells. Returns, for the ordinary end, if that could be noticed."""
        if os.getpid() != self.pid:
            return status
        getattr(threading, "_shutdown")()
        atexit._run_exitfuncs()
        flush_files()
        for name in [name for name in sys.modules if name not in self.modules]:
            del sys.modules[name]
        gc.collect()

        if not any(map(awaits_finalizer, gc.get_objects())):
            try:
                sys.stdout.flush()
                sys.stderr.flush()
            except (AttributeError, OSError, ValueError):
                pass  # the ordinary end reports it
            else:
                self.libc.fflush(None)
                os._exit(status)
        gc.unfreeze()
        return status


def shares_folders(home: str, other: str) -> bool:
    """Whether a home leads to the caches and packages of another; see guest/system/user.c."""
    try:
        return home == other or all(
            os.readlink(f"{home}/{name}") == f"{other}/{name}" for name in (".cache", ".local"))
    except OSError:
        return False


def flush_files() -> None:
    """The collector may finalise a file ahead of the buffer that still has bytes for it."""
    for item in gc.get_objects():
        if type(item) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            with contextlib.suppress(OSError, ValueError):
                item.flush()


def awaits_finalizer(item: Any) -> bool:
    kind = type(item)
    if not hasattr(kind, "__del__"):
        return False
    if isinstance(item, types.GeneratorType):
        return item.gi_frame is not None
    if kind in (io.BytesIO, io.StringIO):
        return False
    if kind in (io.FileIO, io.BufferedReader):
        return not item.closed and item.writable()
    return True
