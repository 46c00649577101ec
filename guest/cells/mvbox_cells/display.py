"""The way of a cell's values and figures to the host."""
from __future__ import annotations

import _signal  # type: ignore[import]
import _thread
import os
import sys

from . import channel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PLAIN_TYPES = int, float, bool, bytes, tuple, set  # which have no form but their text


class Interrupts:
    """Lets SIGINT raise KeyboardInterrupt only where a cell's own code runs."""

    def __init__(self) -> None:
        self.allowed = self.pending = False

    def install(self) -> None:
        _signal.signal(_signal.SIGINT, self.on_signal)

    def on_signal(self, _number: int = 0, _frame: object = None) -> None:
        self.pending = not self.allowed
        if self.allowed:
            raise KeyboardInterrupt

    def allow(self, allowed: bool) -> None:
        self.allowed = allowed
        if self.pending:
            self.on_signal()


class Display:
    def __init__(self, options: list[str]) -> None:
        self.html, self.served = "html" in options, "served" in options
        self.parts = channel.Parts(bounded="once" not in options)
        self.interrupts = Interrupts()
        self.pid, self.thread = os.getpid(), _thread.get_ident()
        self.formatter: Any = None  # IPython's, once that is imported

    def is_forked(self) -> bool:
        """A process that a cell has forked sends no results."""
        return os.getpid() != self.pid

    def publish(self, may_print: bool = True) -> None:
        """Sends the results so far. Unless the cell has ended, it `may_print` afterwards."""
        if not self.parts.waiting or self.is_forked():
            return
        if _thread.get_ident() != self.thread:  # which alone is ever interrupted
            self.send(may_print)
            return
        allowed, self.interrupts.allowed = self.interrupts.allowed, False
        self.send(may_print)
        self.interrupts.allow(allowed)

    def send(self, may_print: bool) -> None:
        """After each read of parts, the agent notes how much has been printed. Once it has read a
        later part, the note for the results is made, and the cell may print again."""
        channel.flush_output()
        if may_print:
            self.parts.flush()
            channel.await_reader()
        self.parts.add(channel.SHOWN)
        self.parts.flush()
        if may_print:
            channel.await_reader()

    def add_bundle(self, bundle: dict[str, Any]) -> None:
        """Adds one result, whose forms are keyed by their MIME types."""
        from . import forms

        if bundle and not self.is_forked():
            for kind, data in forms.encode(bundle, self.html):
                self.parts.add(kind, data)

    def add_value(self, value: object) -> None:
        if self.is_forked():
            return
        if type(value) in PLAIN_TYPES:
            self.parts.add(channel.VALUE, repr(value))
        elif type(value) is str:
            self.parts.add(channel.VALUE, repr(value)[1:-1] if self.served else repr(value))
        else:
            from . import forms
            self.add_bundle(forms.bundle_of(value, self))

    def show(self, *values: object) -> None:
        """Adds each value to the cell's results."""
        for value in values:
            self.add_value(value)
        self.publish()

    def show_figures(self, may_print: bool = True) -> None:
        """Adds each open figure to the cell's results, and closes it."""
        if self.is_forked():
            return
        pyplot = sys.modules["matplotlib.pyplot"]
        try:
            for figure in map(pyplot.figure, pyplot.get_fignums()):
                if len(figure.get_children()) > 1:  # more than its background
                    self.publish(may_print)
                    self.add_value(figure)
        finally:
            pyplot.close("all")
        self.publish(may_print)


def has_figures() -> bool:
    registry = getattr(sys.modules.get("matplotlib._pylab_helpers"), "Gcf", None)
    return "matplotlib.pyplot" in sys.modules and bool(getattr(registry, "figs", True))
