"""Lets Matplotlib draw labels in the world's main scripts, whatever font a style has chosen.

Matplotlib 3.10 draws a box for a letter that its font lacks, and sets all letters one by one from
left to right, which garbles Arabic, Hebrew and the scripts of South Asia. So Raqm lays out such a
line, and it is drawn as a path, which every backend can do. All other text is left alone.
"""
from __future__ import annotations

import ctypes
import functools
import glob
import re
from typing import Any

import numpy
from matplotlib import font_manager, ft2font, textpath
from matplotlib import text as text_module
from matplotlib.path import Path

FALLBACK_FONTS = "/usr/share/fonts/truetype/noto/*.ttf", "/usr/share/fonts/truetype/wqy/*.ttc"
# The letters that join, change places or run from right to left. The presentation forms of Arabic
# are not among them: a text that has those was shaped by its author.
COMPLEX = "[\u0590-\u109f\u1780-\u17ff]"
SHAPED_ALREADY = "[\ufb50-\ufdef\ufe70-\ufefc]"
RUN = re.compile(f"{COMPLEX}(?:{COMPLEX}|[\u200c\u200d])*|.", re.S)  # what one font must draw
SIZE = int(textpath.TextToPath.FONT_SCALE)  # in points, of every path of a text
UNIT = 64  # FreeType's fractions of a point


class Glyph(ctypes.Structure):
    """raqm_glyph_t."""
    _fields_ = [("index", ctypes.c_uint), ("x_advance", ctypes.c_int), ("y_advance", ctypes.c_int),
                ("x_offset", ctypes.c_int), ("y_offset", ctypes.c_int),
                ("cluster", ctypes.c_uint32), ("face", ctypes.c_void_p)]


@functools.cache
def load_raqm() -> ctypes.CDLL:
    """FreeType's functions are found through it too."""
    raqm = ctypes.CDLL("libraqm.so.0")
    raqm.raqm_create.restype = ctypes.c_void_p
    raqm.raqm_get_glyphs.restype = ctypes.POINTER(Glyph)
    return raqm


class Font:
    """One file, as Matplotlib opens it for its outlines, and as Raqm needs it."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.outlines = ft2font.FT2Font(path, hinting_factor=1)
        self.outlines.set_size(SIZE, 72)

    def count_missing(self, text: str) -> int:
        return sum(not self.outlines.get_char_index(ord(letter)) for letter in text)

    @functools.cached_property
    def face(self) -> ctypes.c_void_p:
        raqm, library, face = load_raqm(), ctypes.c_void_p(), ctypes.c_void_p()
        path = self.path.encode()
        if (raqm.FT_Init_FreeType(ctypes.byref(library))
                or raqm.FT_New_Face(library, path, ctypes.c_long(), ctypes.byref(face))
                or raqm.FT_Set_Pixel_Sizes(face, 0, SIZE)):
            raise OSError(f"FreeType cannot open {self.path}")
        return face


open_font = functools.cache(Font)


@functools.cache
def fallback_fonts() -> list[Font]:
    return [open_font(path) for pattern in FALLBACK_FONTS for path in sorted(glob.glob(pattern))]


def choose_fonts(text: str, properties: Any) -> list[Font] | None:
    """A font for each character, or None if Matplotlib draws the text well by itself."""
    if text.isascii() or re.search(SHAPED_ALREADY, text):
        return None
    own = [open_font(path) for path in font_manager.fontManager._find_fonts_by_props(properties)]
    chosen = []
    for run in RUN.findall(text):
        font = min(own, key=lambda font: font.count_missing(run))
        if font.count_missing(run) and run != "\n":
            font = min(own + fallback_fonts(), key=lambda font: font.count_missing(run))
        chosen += [font] * len(run)
    return chosen if re.search(COMPLEX, text) or not set(chosen) <= set(own) else None


def shape(text: str, fonts: list[Font]) -> tuple[Any, Any, float]:
    """The vertices and codes of a line's path, and its width."""
    raqm, size = load_raqm(), ctypes.c_size_t
    layout, count = ctypes.c_void_p(raqm.raqm_create()), size()
    raqm.raqm_set_text(layout, text.encode("utf-32-le", "replace"), size(len(text)))
    for place, font in enumerate(fonts):
        raqm.raqm_set_freetype_face_range(layout, font.face, size(place), size(1))
    raqm.raqm_layout(layout)
    glyphs = raqm.raqm_get_glyphs(layout, ctypes.byref(count))

    vertices, codes, pen = [numpy.empty((0, 2))], [], 0
    for glyph in glyphs[:count.value]:
        outlines = fonts[glyph.cluster].outlines
        outlines.load_glyph(glyph.index, flags=ft2font.LoadFlags.NO_HINTING)
        its_vertices, its_codes = outlines.get_path()
        vertices.append(its_vertices + [(pen + glyph.x_offset) / UNIT, glyph.y_offset / UNIT])
        codes.extend(its_codes)
        pen += glyph.x_advance
    raqm.raqm_destroy(layout)
    return numpy.concatenate(vertices), codes, pen / UNIT


def install() -> None:
    """The image's matplotlib/text.py calls this at its end."""
    plain_path = textpath.TextToPath.get_text_path
    plain_metrics = text_module._get_text_metrics_with_cache
    plain_effects = text_module.Text.get_path_effects

    def get_text_path(self: Any, prop: Any, s: str, ismath: Any = False) -> Any:
        fonts = None if ismath else choose_fonts(s, prop)
        return shape(s, fonts)[:2] if fonts else plain_path(self, prop, s, ismath)

    def get_metrics(renderer: Any, text: str, fontprop: Any, ismath: Any, dpi: float) -> Any:
        fonts = None if ismath else choose_fonts(text, fontprop)
        if not fonts:
            return plain_metrics(renderer, text, fontprop, ismath, dpi)
        vertices, codes, width = shape(text, fonts)
        heights = [0, *vertices[numpy.array(codes) != Path.CLOSEPOLY, 1]]
        scale = renderer.points_to_pixels(fontprop.get_size_in_points()) / SIZE
        return width * scale, (max(heights) - min(heights)) * scale, -min(heights) * scale

    def get_path_effects(self: Any) -> Any:
        """Matplotlib draws a text as a path if it has any effect."""
        effects = plain_effects(self)
        if effects or not choose_fonts(self.get_text(), self.get_fontproperties()):
            return effects
        from matplotlib.patheffects import Normal  # which needs matplotlib.text to be whole
        return [Normal()]

    textpath.TextToPath.get_text_path = get_text_path
    text_module._get_text_metrics_with_cache = get_metrics
    text_module.Text.get_path_effects = get_path_effects
