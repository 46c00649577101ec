"""Run untrusted code in a microVM, through the mvbox command. docs/python.md is the manual."""
from .result import Error, Finding, Origin, Result
from .sandbox import AsyncSandbox, Sandbox, run, run_async

__all__ = ["AsyncSandbox", "Error", "Finding", "Origin", "Result", "Sandbox", "run", "run_async"]
