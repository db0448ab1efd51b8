"""Panels on how good the forecasts are, and on what they rest."""

import contextlib
from typing import Any

import numpy as np

from evocast.data.names import listing
from evocast.errors import InputError
from evocast.export.drawing import shortened
from evocast.model.metrics import Evaluation, error_sums
from evocast.model.model import Model
from evocast.report.charts import ACCENT, BAND, BASELINE, INK, PALETTE, axis, dots, evenly, figure, label, line, numbers
from evocast.report.page import Bar, Bars, Chart, Panel, View
from evocast.report.sample import Excerpt, Sample, reliance

DRAWN_ROWS, DRAWN_VALUES, FIRST_VIEW_ROWS = 4_000, 16_000, 300
TARGET_VIEWS, STEP_VIEWS = 6, 3
NAMED_TARGETS, DOTTED_TARGETS = 14, 600

Scores = dict[str, Any]
"""As `Evaluation.as_json` gives them."""


def scores_of(sample: Sample) -> Scores:
    model, sums = sample.model, error_sums(sample.misses, sample.baseline_misses, None)
    return Evaluation(model.targets, model.steps, None, sums, {}).as_json()


def percent(share: float, sign: str = "") -> str:
    return f"{share:{sign},.0%}" if abs(share) >= 0.0995 else f"{share:{sign}.1%}".replace("-0.0%", "0.0%")


def forecast_chart(sample: Sample, level: float | None) -> Chart:
    model, factors = sample.model, None
    with contextlib.suppress(InputError):  # too few rows were held out for this level
        factors = None if level is None else model.intervals.at(level)
    targets = evenly(len(model.targets), TARGET_VIEWS)
    reach = np.count_nonzero(model.steps <= max(max(excerpt.count for excerpt in sample.excerpts) // 2, 1))
    steps = evenly(int(reach), STEP_VIEWS if len(targets) < 3 else 2)[::-1]
    room, counts = min(DRAWN_ROWS, DRAWN_VALUES // (len(targets) * len(steps))), []
    for excerpt in sample.excerpts:
        counts.append(min(excerpt.count, room - sum(counts)))
    shown = [(excerpt, count) for excerpt, count in zip(sample.excerpts, counts, strict=True) if count]
    views = [_view(sample, counts, target, step, factors) for target in targets for step in steps]
    x, across, places = _positions(model, shown)
    actual, forecast, *bounds = views[0].values
    traces = [
        line("Actual", x, actual, INK, {"width": 1.3}, text=places, hovertemplate="%{y}  %{text}" if places else None),
        line("Forecast", x, forecast, ACCENT, {"width": 1.6}),
    ]
    if bounds:
        edge: dict[str, Any] = {"style": {"width": 0}, "legendgroup": "interval", "hoverinfo": "skip", "zorder": -1}
        traces.append(line("Lower", x, bounds[0], BAND, showlegend=False, **edge))
        traces.append(line(f"{level:g}% interval", x, bounds[1], BAND, fill="tonexty", fillcolor=BAND, **edge))
    joins = [
        {
            "type": "line",
            "x0": at,
            "x1": at,
            "yref": "paper",
            "y0": 0,
            "y1": 1,
            "line": {"color": BASELINE, "width": 1, "dash": "dot"},
        }
        for at in (np.cumsum([count + 1 for _, count in shown])[:-1] - 1).tolist()
    ]
    across |= {"range": [x[0], x[min(FIRST_VIEW_ROWS, len(x) - 1)]], "rangeslider": {"thickness": 0.1}}
    caption = f"{sample.share(sum(counts))}"
    caption = caption[0].upper() + caption[1:]
    caption += (
        f", in {len(shown)} blocks set end to end."
        if joins
        else f", from {shortened(shown[0][0].piece.series.name, 60)}."
    )
    if len(targets) < len(model.targets):
        caption += f" {len(targets)} of the {len(model.targets):,} targets can be chosen."
    if level is not None and not bounds:
        caption += f" Too few rows were held out for a {level:g}% interval."
    drawn = figure(traces, across, axis("", fixedrange=False), height=400, hovermode="x unified", shapes=joins)
    return Chart("Forecast against actual", caption + " Drag to zoom, or move the slider.", drawn, views)


def _view(sample: Sample, counts: list[int], target: int, step: int, factors: np.ndarray | None) -> View:
    """Each forecast stands at the row that it is for. A gap parts one block from the next."""
    model, parts = sample.model, []
    ahead = int(model.steps[step])
    for excerpt, made, count in zip(sample.excerpts, sample.forecasts, counts, strict=True):
        places = excerpt.origins + ahead - (len(excerpt.rows) - excerpt.count)
        inside, part = (places >= 0) & (places < count), np.full((3, count + 1), np.nan)
        part[0, :count] = excerpt.actual[:count, target]
        part[1:, places[inside]] = made.values[inside, step, target], made.widths[inside, target]
        parts += [part] * bool(count)
    actual, forecast, width = np.hstack(parts)[:, :-1]
    values = [actual, forecast]
    if factors is not None:
        half = width * factors[step, min(target, factors.shape[1] - 1)]
        values += [forecast - half, forecast + half]
    when = f", {ahead} row{'s' * (ahead > 1)} ahead" if ahead else ""
    resolution = model.intervals.typical[target] / 100
    return View(shortened(model.targets[target], 48) + when, [numbers(each, resolution) for each in values])


def _positions(model: Model, shown: list[tuple[Excerpt, int]]) -> tuple[list[Any], dict[str, Any], list[str] | None]:
    """Where each drawn row stands, the axis, and where it is from if the axis does not say."""
    clock, pieces = model.layout.clock, [(excerpt.piece, count) for excerpt, count in shown]
    if len(pieces) > 1:
        places = []
        for piece, count in pieces:
            name = label(piece.series.name, 30)
            places += [f"{name}, row {row:,}" for row in range(piece.start, piece.start + count)] + [""]
        return list(range(len(places) - 1)), axis("", showticklabels=False, showgrid=False), places[:-1]
    (series, _, start, _), count = pieces[0]
    if clock is None or series.local is None:
        return list(range(start, start + count)), axis("Row"), None
    times = np.datetime_as_string(series.local[start : start + count], "ms").tolist()
    return (
        times,
        axis("", type="date", **dict.fromkeys(["tickformat", "hoverformat"] * (clock.kind == "time"), "%X")),
        None,
    )


def error_panels(sample: Sample, scores: Scores, rows: str) -> list[Panel]:
    """`rows` names those that `scores` are from."""
    model = sample.model
    if not scores["count"]:
        return []
    panels = [_by_step(model, scores["by_step"], rows)] if len(model.steps) > 1 else []
    return [*panels, _by_target(model, scores["by_target"], rows) if len(model.targets) > 1 else _spread(sample)]


def _baseline_name(model: Model) -> str:
    return model.baseline.removeprefix("the ").capitalize()


def _by_step(model: Model, lines: list[Scores], rows: str) -> Panel:
    lines, loss = [lines[at] for at in evenly(len(lines), 400)], model.loss
    x, mode = [each["step"] for each in lines], "lines+markers" if len(lines) <= 24 else "lines"
    traces = [
        line("Model", x, numbers([each[loss] for each in lines]), ACCENT, mode=mode),
        line(_baseline_name(model), x, numbers([each[f"persistence_{loss}"] for each in lines]), BASELINE, mode=mode),
    ]
    across = axis("Rows ahead", **({"dtick": 1} if len(lines) <= 12 else {}))
    drawn = figure(traces, across, axis(loss.upper(), rangemode="tozero"), hovermode="x unified")
    return Chart("Error by step", f"On {rows}. Lower is better.", drawn)


def _by_target(model: Model, lines: list[Scores], rows: str) -> Panel:
    loss, base = model.loss, f"persistence_{model.loss}"
    bars = [
        Bar(each["target"], gain, percent(gain, "+"), f"{each[loss]:.4g} against {each[base]:.4g}")
        for each in lines
        if each[base]
        for gain in [1 - each[loss] / each[base]]
    ]
    bars.sort(key=lambda bar: -bar.value)
    better = f"Better than {model.baseline} for {sum(bar.value > 0 for bar in bars):,} of {len(lines):,} targets."
    caption = f"The share of {loss.upper()} saved, on {rows}. {better}"
    if len(bars) <= NAMED_TARGETS:
        return Bars("Error by target", caption, bars) if bars else Panel("Error by target", caption)
    ranks = evenly(len(bars), DOTTED_TARGETS)
    gains = np.array([bars[at].value for at in ranks])
    texts = [f"{label(bars[at].name)}<br>{loss.upper()} {bars[at].detail}" for at in ranks]
    colours = np.where(gains > 0, ACCENT, PALETTE[1]).tolist()
    trace = dots("", (ranks + 1).tolist(), numbers(gains), colours, text=texts, hoverinfo="text+y")
    saved = axis(f"{loss.upper()} saved", tickformat=".0%", zeroline=True, zerolinecolor=BASELINE, rangemode="tozero")
    return Chart("Error by target", caption, figure([trace], axis("Targets, best first"), saved))


def _spread(sample: Sample) -> Panel:
    model, counted = sample.model, ~np.isnan(sample.baseline_misses)
    if not counted.any():
        return Panel("Size of the misses", "The rows sampled have no value of the target.")
    shares = np.linspace(0, 0.99, 100)
    traces = []
    for name, misses, colour in (
        ("Model", sample.misses, ACCENT),
        (_baseline_name(model), sample.baseline_misses, BASELINE),
    ):
        sizes = np.sort(np.abs(misses[counted]))[(shares * counted.sum()).astype(int)]
        traces.append(line(name, numbers(sizes), numbers(shares), colour, hovertemplate="%{y} within %{x}"))
    across = axis(f"Miss in {label(model.targets[0], 32)}", rangemode="tozero")
    drawn = figure(traces, across, axis("Forecasts that miss by less", tickformat=".0%", range=[0, 1.02]))
    rows = sample.share(sum(excerpt.count for excerpt in sample.excerpts))
    return Chart("Size of the misses", f"On {rows}. Higher is better.", drawn)


def inputs_panel(sample: Sample) -> Panel:
    model, title = sample.model, "Which inputs matter"
    if not model.network.used_inputs().any():
        return Panel(title, f"None: the model is {model.baseline}.")
    if (found := reliance(model, sample.pieces)) is None:
        return Panel(title, "Not measured: the model is too slow to run again for each input, or makes no error here.")
    caption = (
        f"How far {model.loss.upper()} rises when the network sees an input as constant, on {sample.share(found.rows)}. "
        "This is what the model leans on, not what causes what."
    )
    if found.unused:
        caption += f" Not used: {listing([shortened(name, 40) for name in found.unused])}."
    return Bars(title, caption, [Bar(name, rise, percent(rise, "+")) for name, rise in found.rises])
