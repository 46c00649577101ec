"""A cell's uncaught exception, shown without the runner's frames."""
from __future__ import annotations

import os
import sys
import traceback
import types

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_ERROR_TEXT = 100_000
RUNNER_FOLDER = os.path.dirname(os.path.dirname(__file__)) + "/"


def is_runners(frame: types.FrameType) -> bool:
    return frame.f_code.co_filename.startswith(RUNNER_FOLDER)


def describe_exception(error: BaseException) -> str:
    """The contents of an ERROR part."""
    summary = traceback.TracebackException(type(error), error, None)
    summary.stack = traceback.StackSummary.extract(
        (frame, line) for frame, line in traceback.walk_tb(error.__traceback__)
        if not is_runners(frame))
    texts = [type(error).__name__, str(summary), "".join(summary.format())]
    return "\0".join(text[-MAX_ERROR_TEXT:].replace("\0", "") for text in texts)


def print_exception(error: BaseException) -> int:
    """Does for an uncaught exception what Python does. Returns the exit status."""
    if isinstance(error, SystemExit):
        if error.code is None or isinstance(error.code, int):
            return (error.code or 0) & 0xFF
        print(error.code, file=sys.stderr)
        return 1
    frames = error.__traceback__
    while frames is not None and is_runners(frames.tb_frame):
        frames = frames.tb_next
    show: Any = sys.excepthook
    if show is sys.__excepthook__:
        show = traceback.print_exception  # which finds the cell's lines in linecache
    show(type(error), error.with_traceback(frames), frames)
    return 130 if isinstance(error, KeyboardInterrupt) else 1
