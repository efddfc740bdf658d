"""Lay a chart out as SVG geometry. The template draws it, and lists its values as a table."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from math import ceil, floor, inf, log10
from typing import Literal

from fairwatch.text.wording import Wording

WIDTH, HEIGHT = 330, 180
_LEFT, _RIGHT, _TOP, _BOTTOM = 42, 324, 8, 160
_MOST_LABEL_CHARACTERS = 36
_MOST_DOTS = 31

Values = Sequence[float | None]


@dataclass(frozen=True)
class Layer:
    kind: Literal["band", "bars", "line", "expected", "limit"]
    name: str
    values: Values
    """None where there is nothing to show. A line breaks there."""
    lows: Values = ()
    """A band's lower edge."""


def against_expected(t: Wording, expected: Values, actual: Values) -> list[Layer]:
    return [
        Layer("expected", t("finding.expected"), expected),
        Layer("line", t("chart.actual"), actual),
    ]


class Chart:
    box = f"0 0 {WIDTH} {HEIGHT}"
    left, right = _LEFT, _RIGHT

    def __init__(
        self,
        title: str,
        note: str,
        labels: Sequence[str],
        layers: Sequence[Layer],
        show: Callable[[float], str],
        *,
        from_zero: bool = True,
        ceiling: float = inf,
    ) -> None:
        """What lies above `ceiling` is cut off in the drawing, and whole in the table."""
        self.title, self.note, self.labels, self.layers = title, note, labels, layers
        self._show = show
        values = [v for each in layers for v in (*each.values, *each.lows) if v is not None]
        values += [0] * (from_zero or not values)
        self._ticks = _round_ticks(min(values), min(max(values), ceiling))
        self._step = (_RIGHT - _LEFT) / len(labels)

    def y_axis(self) -> list[tuple[float, str]]:
        return [(self._y(tick), self._show(tick)) for tick in self._ticks]

    def x_axis(self) -> list[tuple[float, str]]:
        room = max(1, _MOST_LABEL_CHARACTERS // max(map(len, self.labels)) - 1)
        stride = ceil(len(self.labels) / room)
        shown = range(stride // 2, len(self.labels), stride)
        return [(self._x(index), self.labels[index]) for index in shown]

    def paths(self) -> Iterator[tuple[str, str]]:
        """Each path's class and outline."""
        for layer in self.layers:
            for run in _unbroken(layer.values):
                yield layer.kind, self._outline(layer, run)
                if layer.kind == "line" and (len(self.labels) <= _MOST_DOTS or len(run) == 1):
                    yield (
                        "dots" if len(run) > 1 else "dot",
                        "".join(f"M{self._x(at)} {self._y(v)}h0" for at, v in run),
                    )

    def rows(self) -> Iterator[list[str]]:
        for index, label in enumerate(self.labels):
            if all(layer.values[index] is not None for layer in self.layers):
                yield [label, *(self._cell(layer, index) for layer in self.layers)]

    def _cell(self, layer: Layer, index: int) -> str:
        edges = (each[index] for each in (layer.lows, layer.values) if each)
        return " – ".join(self._show(edge or 0) for edge in edges)

    def _outline(self, layer: Layer, run: list[tuple[int, float]]) -> str:
        if layer.kind == "bars":
            return "".join(
                f"M{self._x(at, -0.36)} {self._y(0)}V{self._y(v)}H{self._x(at, 0.36)}V{self._y(0)}Z"
                for at, v in run
            )
        if layer.kind == "line":
            return "M" + "L".join(f"{self._x(at)} {self._y(v)}" for at, v in run)
        points = self._across(run)
        if layer.kind == "band":
            points += reversed(self._across([(at, layer.lows[at] or 0) for at, _ in run]))
        return "M" + "L".join(points)

    def _across(self, run: list[tuple[int, float]]) -> list[str]:
        """Reaches the outer edges of the first and last step, so that a lone step shows too."""
        places = [(*run[0], -0.5), *((*each, 0.0) for each in run), (*run[-1], 0.5)]
        return [f"{self._x(at, shift)} {self._y(v)}" for at, v, shift in places]

    def _x(self, index: int, shift: float = 0) -> float:
        return round(_LEFT + (index + 0.5 + shift) * self._step, 1)

    def _y(self, value: float) -> float:
        low, high = self._ticks[0], self._ticks[-1]
        return round(_BOTTOM - (min(value, high) - low) / (high - low) * (_BOTTOM - _TOP), 1)


def _round_ticks(low: float, high: float) -> list[float]:
    """A few round numbers that enclose the range."""
    if high - low <= 1e-9 * abs(high):
        high = low + (abs(low) / 10 or 1)
    rough = (high - low) / 4
    power = 10.0 ** floor(log10(rough))
    step = next(each * power for each in (1, 2, 5, 10, 20) if each * power >= rough)
    return [count * step for count in range(floor(low / step), ceil(high / step) + 1)]


def _unbroken(values: Values) -> Iterator[list[tuple[int, float]]]:
    for _, group in groupby(enumerate(values), lambda each: each[1] is None):
        if run := [(index, value) for index, value in group if value is not None]:
            yield run
