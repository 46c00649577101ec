"""The forms of a value: a bundle keyed by MIME types, as in Jupyter, and the parts for it."""
from __future__ import annotations

import binascii
import importlib.util
import io
import itertools
import sys

from . import channel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterator

    from .display import Display

TEXT, JSON, DATA, CHART = "text/plain", "application/json", "e2b/data", "e2b/chart"
FIGURE = "mvbox/figure"  # a bundle that has this key is a figure's
PLOTLY = "application/vnd.plotly.v1+json"
# Each form's part, and the method by which a value offers it.
FORMS = {
    "text/html": (channel.HTML, "_repr_html_"),
    "text/markdown": (channel.MARKDOWN, "_repr_markdown_"),
    "text/latex": (channel.LATEX, "_repr_latex_"),
    "image/png": (channel.PNG, "_repr_png_"),
    "image/jpeg": (channel.JPEG, "_repr_jpeg_"),
    "image/svg+xml": (channel.SVG, "_repr_svg_"),
    "application/pdf": (channel.PDF, "_repr_pdf_"),
    "application/javascript": (channel.JAVASCRIPT, "_repr_javascript_"),
    JSON: (channel.JSON, "_repr_json_"),
    DATA: (channel.DATA, "_repr_e2b_data_"),
    CHART: (channel.CHART, "_repr_e2b_chart_"),
}
BINARY = channel.PNG, channel.JPEG, channel.PDF
STRUCTURED = channel.JSON, channel.DATA, channel.CHART, channel.EXTRA
# The host drops these without --html, so they are not worth making then.
ACTIVE = channel.HTML, channel.MARKDOWN, channel.SVG, channel.PDF, channel.JAVASCRIPT, channel.EXTRA
MAX_JSON, MAX_VALUES = 4 << 20, 100_000  # as in vmm/proto/results.h


def is_instance(value: object, module: str, name: str) -> bool:
    """Imports nothing: there is no instance of a class whose module is not loaded."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def call(value: object, method: str, **options: object) -> Any:
    """A form that cannot be made is left out, as is the metadata that may come with one."""
    if not callable(getattr(type(value), method, None)):
        return None
    try:
        form = getattr(value, method)(**options)
    except Exception as error:
        print(f"mvbox: {type(value).__name__}.{method} failed: {error!r}", file=sys.stderr)
        return None
    return form[0] if isinstance(form, tuple) else form


def ask_for_forms(value: object, html: bool) -> dict[str, Any]:
    bundle = dict(call(value, "_repr_mimebundle_", include=None, exclude=None) or {})
    for mime, (kind, method) in FORMS.items():
        if mime not in bundle and (html or kind not in ACTIVE):
            bundle[mime] = call(value, method)
    return {TEXT: repr(value), **bundle}


def draw(figure: Any, served: bool) -> dict[str, Any]:
    """A figure is shown once, so this closes it."""
    png = io.BytesIO()
    figure.savefig(png, format="png", bbox_inches="tight")
    bundle = {TEXT: repr(figure), "image/png": png.getvalue(), FIGURE: True}
    if served:
        from . import charts
        bundle[CHART] = charts.describe(figure)
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close(figure)
    return bundle


def own_forms(value: Any, served: bool) -> dict[str, Any]:
    """The forms that mvbox adds to those which a value offers."""
    if is_instance(value, "matplotlib.figure", "Figure"):
        return draw(value, served)
    if is_instance(value, "pandas.io.formats.style", "Styler"):
        return {TEXT: repr(value.data)}
    if served and is_instance(value, "pandas", "DataFrame") and value.size < MAX_VALUES:
        return {DATA: {name: column.tolist() for name, column in value.items()}}
    if served and type(value) is str:
        return {TEXT: repr(value)[1:-1]}
    return {JSON: value} if served and isinstance(value, (list, dict)) else {}


def bundle_of(value: object, display: Display) -> dict[str, Any]:
    """Empty if the value has displayed itself."""
    if hasattr(type(value), "_ipython_display_") and importlib.util.find_spec("IPython"):
        importlib.import_module("IPython")
    if display.formatter:
        return dict(display.formatter.format(value)[0])
    return {**ask_for_forms(value, display.html), **own_forms(value, display.served)}


def to_json(value: object, strict: bool) -> str | None:
    """None if it is too large. What JSON has no type for becomes text, unless `strict`."""
    import json

    count = itertools.count()

    def convert(item: Any) -> Any:
        if next(count) >= MAX_VALUES:
            raise OverflowError
        if type(item).__module__.startswith("numpy") and hasattr(item, "tolist"):
            item = item.tolist()
        if isinstance(item, dict):
            return {str(key): convert(inner) for key, inner in item.items()}
        if isinstance(item, (list, tuple)):
            return [convert(inner) for inner in item]
        if isinstance(item, float):
            return item if abs(item) < float("inf") else None
        if item is None or isinstance(item, (str, int)):
            return item
        if type(item).__name__ in ("NAType", "NaTType"):
            return None
        if hasattr(item, "isoformat"):
            return item.isoformat()
        if strict:
            raise TypeError
        return str(item)

    try:
        text = json.dumps(convert(value), separators=(",", ":"))
    except (OverflowError, RecursionError, TypeError, ValueError):
        return None
    return text if len(text) <= MAX_JSON else None


def encode(bundle: dict[str, Any], html: bool) -> Iterator[tuple[int, str | bytes]]:
    """The parts of one result."""
    text = bundle.get(TEXT, f"<{', '.join(bundle)}>")
    yield channel.FIGURE if FIGURE in bundle else channel.VALUE, str(text)

    extra = {mime: form for mime, form in bundle.items() if mime not in (TEXT, FIGURE, *FORMS)}
    if isinstance(extra.get(PLOTLY), dict):
        extra[PLOTLY].get("config", {}).pop("plotlyServerURL", None)  # the figure needs no server
    forms = [(kind, bundle.get(mime)) for mime, (kind, _) in FORMS.items()]
    for kind, form in [*forms, (channel.EXTRA, extra or None)]:
        if form is None or (kind in ACTIVE and not html):
            continue
        if kind in STRUCTURED:
            form = to_json(form, strict=kind == channel.JSON)
        elif kind in BINARY and isinstance(form, str):
            form = binascii.a2b_base64(form)
        if isinstance(form, (str, bytes)):
            yield kind, form
