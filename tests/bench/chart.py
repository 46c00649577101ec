"""Draws the times of one race as the bar chart that docs/performance.md shows."""
from __future__ import annotations

from xml.sax.saxutils import escape

from timing import Contender

WIDTH, ROW, NAMES, BARS = 720, 24, 270, 370  # in pixels
OUR_COLOUR, OTHER_COLOUR = "#1f6feb", "#8c959f"


def draw(title: str, contenders: list[Contender]) -> str:
    """Returns an SVG document, with the fastest contender on top and bars in proportion."""
    ranked = sorted(contenders, key=lambda contender: contender.median)
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" '
        f'height="{(len(ranked) + 2) * ROW}" font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="10" y="{ROW - 4}" font-weight="bold">{escape(title)}</text>',
    ]
    for number, contender in enumerate(ranked):
        baseline = (number + 2) * ROW
        length = max(BARS * contender.median / ranked[-1].median, 1)
        colour = OUR_COLOUR if contender.name.startswith("mvbox") else OTHER_COLOUR
        lines += [
            f'<text x="{NAMES - 8}" y="{baseline}" text-anchor="end">'
            f'{escape(contender.name)}</text>',
            f'<rect x="{NAMES}" y="{baseline - 13}" width="{length:.1f}" height="17" '
            f'fill="{colour}"/>',
            f'<text x="{NAMES + length + 6:.1f}" y="{baseline}">{contender.median:,.0f} ms</text>',
        ]
    return "\n".join([*lines, "</svg>\n"])
