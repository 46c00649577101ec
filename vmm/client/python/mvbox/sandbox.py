"""The package's interface. Each keyword option is a flag of the mvbox command, with _ for -."""
from __future__ import annotations

from . import operations
from .operations import Command, Input, Option, Path
from .process import perform, perform_async
from .result import Error, Result


def run(command: Command | None = None, *, code: str | None = None, stdin: Input = b"",
        **options: Option) -> Result:
    """Runs a command or a Python cell in a microVM of its own. A string is a command for sh."""
    return perform(operations.run_job(None, command, code, stdin, options))


async def run_async(command: Command | None = None, *, code: str | None = None,
                    stdin: Input = b"", **options: Option) -> Result:
    """As run(). Cancelling it ends the microVM."""
    return await perform_async(operations.run_job(None, command, code, stdin, options))


class Sandbox:
    """A microVM for many jobs. It starts at once, and runs until stop() or its lifetime."""

    def __init__(self, **options: Option) -> None:
        self.id = perform(operations.start(options))
        self.result: Result | None = None  # once it has been stopped

    @classmethod
    def _of(cls, id: str) -> Sandbox:
        box = cls.__new__(cls)
        box.id, box.result = id, None
        return box

    @classmethod
    def connect(cls, sandbox: str) -> Sandbox:
        """The sandbox with that id or name, which is resumed if it is paused."""
        return cls._of(perform(operations.ask_for_id("resume", sandbox)))

    def pause(self) -> None:
        """Writes it to disk, and ends its processes. It must have been started as `pausable`."""
        perform(operations.ask_for_id("pause", self.id))

    def resume(self) -> None:
        perform(operations.ask_for_id("resume", self.id))

    def fork(self, count: int = 1) -> list[Sandbox]:
        """New sandboxes that begin as this one is now. Each has to be stopped."""
        return [self._of(id) for id in perform(operations.fork(self.id, count))]

    def exec(self, command: Command, *, stdin: Input = b"", **options: Option) -> Result:
        """Runs a command. A string is a command for sh."""
        return perform(operations.run_job(self.id, command, None, stdin, options))

    def run_code(self, code: str, **options: Option) -> Result:
        """Runs a Python cell. The cells of a sandbox share their variables."""
        return perform(operations.run_job(self.id, None, code, b"", options))

    def copy_in(self, source: Path, destination: str = "") -> Result:
        return perform(operations.copy_in(self.id, source, destination))

    def copy_out(self, source: str, destination: Path = ".", *, overwrite: bool = False) -> Result:
        return perform(operations.copy_out(self.id, source, destination, overwrite))

    @property
    def verdict(self) -> str:
        """The verdict on all that it has done so far."""
        return self.result.verdict if self.result else perform(operations.read_verdict(self.id))

    def stop(self) -> Result:
        """Collects its `out` folder and seals its record. It may be called again."""
        self.result = self.result or perform(operations.stop(self.id))
        return self.result

    def __enter__(self) -> Sandbox:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()


class AsyncSandbox:
    """As Sandbox, but started by "async with" or start(). Cancelling a job ends only that job."""

    def __init__(self, **options: Option) -> None:
        self._options = options
        self._id: str | None = None
        self.result: Result | None = None

    @property
    def id(self) -> str:
        if not self._id:
            raise Error("the sandbox has not been started: use 'async with', or start()", "usage")
        return self._id

    async def start(self) -> AsyncSandbox:
        self._id = self._id or await perform_async(operations.start(self._options))
        return self

    @classmethod
    def _of(cls, id: str) -> AsyncSandbox:
        box = cls()
        box._id = id
        return box

    @classmethod
    async def connect(cls, sandbox: str) -> AsyncSandbox:
        return cls._of(await perform_async(operations.ask_for_id("resume", sandbox)))

    async def pause(self) -> None:
        await perform_async(operations.ask_for_id("pause", self.id))

    async def resume(self) -> None:
        await perform_async(operations.ask_for_id("resume", self.id))

    async def fork(self, count: int = 1) -> list[AsyncSandbox]:
        return [self._of(id) for id in await perform_async(operations.fork(self.id, count))]

    async def exec(self, command: Command, *, stdin: Input = b"", **options: Option) -> Result:
        return await perform_async(operations.run_job(self.id, command, None, stdin, options))

    async def run_code(self, code: str, **options: Option) -> Result:
        return await perform_async(operations.run_job(self.id, None, code, b"", options))

    async def copy_in(self, source: Path, destination: str = "") -> Result:
        return await perform_async(operations.copy_in(self.id, source, destination))

    async def copy_out(self, source: str, destination: Path = ".", *,
                       overwrite: bool = False) -> Result:
        return await perform_async(operations.copy_out(self.id, source, destination, overwrite))

    async def verdict(self) -> str:
        if self.result:
            return self.result.verdict
        return await perform_async(operations.read_verdict(self.id))

    async def stop(self) -> Result:
        if self.result:
            return self.result
        result: Result = await perform_async(operations.stop(self.id))
        self.result = result
        return result

    async def __aenter__(self) -> AsyncSandbox:
        return await self.start()

    async def __aexit__(self, *exception: object) -> None:
        await self.stop()
