"""Points what libraries would show on a screen at the cell's results, as each is imported."""
from __future__ import annotations

import importlib.util
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Sequence

    from .display import Display


def adapt_pyplot(pyplot: Any, display: Display) -> None:
    pyplot.show = lambda *_arguments, **_options: display.show_figures()


def adapt_figure(module: Any, display: Display) -> None:
    module.Figure.show = lambda figure, warn=True: display.show(figure)


def adapt_pillow(module: Any, display: Display) -> None:
    module.Image.show = lambda image, title=None: display.show(image)


def adapt_plotly(module: Any, _display: Display) -> None:
    """Its default would open a browser, or send megabytes of script with the first figure."""
    module.renderers.default = "plotly_mimetype"


def adapt_ipython(_module: Any, display: Display) -> None:
    from . import shell

    shell.start(display)


ADAPTERS = {
    "matplotlib.pyplot": adapt_pyplot,
    "matplotlib.figure": adapt_figure,
    "PIL.Image": adapt_pillow,
    "plotly.io._renderers": adapt_plotly,
    "IPython": adapt_ipython,
}


class Finder:
    """An import finder that has a module's adapter called once the module has run."""

    def __init__(self, display: Display) -> None:
        self.display = display
        self.searching: set[str] = set()

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> Any:
        if name not in ADAPTERS or name in self.searching or name in sys.modules:
            return None
        self.searching.add(name)
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self.searching.remove(name)
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_adapt(module: Any) -> None:
                execute(module)
                ADAPTERS[name](module, self.display)

            spec.loader.exec_module = execute_and_adapt
        return spec


def adapt(display: Display) -> None:
    sys.meta_path.insert(0, Finder(display))
    for name, adapter in ADAPTERS.items():
        if sys.modules.get(name):
            adapter(sys.modules[name], display)
