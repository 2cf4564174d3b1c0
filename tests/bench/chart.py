"""One picture of how much faster or slower than each peer Wakeline is."""

import math
from html import escape

from tests.bench.measurements import brief

ROWS = (
    "append",
    "append: a client each",
    "append-one",
    "read",
    "read: again",
    "fork",
    "ingest",
    "step",
    "step: review",
    "review",
    "review: running",
)
TICKS = (0.25, 0.5, 1, 2, 5, 10, 20, 50, 100)
WIDTH, LEFT, RIGHT, TOP, ROW_HEIGHT = 760, 250, 60, 58, 34
INK, FAINT, AHEAD, BEHIND = "#1f2933", "#d5dae0", "#1a7f64", "#c2571a"


def chart(results):
    """`results` are as in bench.json."""
    shown = [result for name in ROWS for result in results if result["name"] == name]
    bottom = TOP + ROW_HEIGHT * len(shown)
    shapes = [
        f'<rect width="{WIDTH}" height="{bottom + 34}" rx="6" fill="#fff"/>',
        _text(16, 26, "Wakeline's speed over its peer's", 'font-weight="600" font-size="15"'),
        _text(16, 45, "The median of alternating rounds, on a logarithmic scale. A diamond marks the target."),
    ]
    for tick in TICKS:
        shapes.append(f'<path d="M{_x(tick)} {TOP}V{bottom}" stroke="{INK if tick == 1 else FAINT}"/>')
        shapes.append(_text(_x(tick), bottom + 18, f"{tick:g}\N{MULTIPLICATION SIGN}", 'text-anchor="middle"'))
    for number, result in enumerate(shown):
        shapes += _bar(result, TOP + ROW_HEIGHT * number + ROW_HEIGHT // 2)
    frame = f'viewBox="0 0 {WIDTH} {bottom + 34}" font-family="sans-serif" font-size="12" fill="{INK}"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *shapes, "</svg>\n"])


def _bar(result, y):
    def speed(ratio):
        return ratio if result["ours"]["unit"].endswith("/s") else 1 / ratio

    measured, bound = speed(result["ratio"]), result["at_least"] or result["at_most"]
    start, end = sorted((_x(1), _x(measured)))
    colour = AHEAD if measured >= 1 else BEHIND
    yield _text(16, y + 4, result["name"], 'font-weight="600"')
    yield _text(110, y + 4, result["beside"]["of"])
    yield f'<rect x="{start}" y="{y - 9}" width="{end - start}" height="18" fill="{colour}"/>'
    if bound:
        yield f'<path d="M{_x(speed(bound))} {y - 6}l6 6-6 6-6-6z" fill="#fff" stroke="{INK}"/>'
    yield _text(WIDTH - 16, y + 4, f"{brief(measured)}\N{MULTIPLICATION SIGN}", 'text-anchor="end" font-weight="600"')


def _x(speed):
    low, high = TICKS[0], TICKS[-1]
    return round(LEFT + (WIDTH - LEFT - RIGHT) * math.log(min(max(speed, low), high) / low, high / low))


def _text(x, y, words, style=""):
    return f'<text x="{x}" y="{y}" {style}>{escape(words)}</text>'
