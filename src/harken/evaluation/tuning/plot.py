"""Draws a sweep's errors against latency. None of the users' text is in it."""

import math
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator

from harken.evaluation.tuning.sweep import Sweep
from harken.evaluation.tuning.trials import Trial
from harken.pages import COLOURS
from harken.storage import atomically

DELAY_TICKS_MS = -200, 0, 200, 500, 1000, 2000, 5000, 10_000, 20_000
LINE, CHOSEN = COLOURS
RING = {"s": 130, "facecolors": "none", "edgecolors": CHOSEN, "linewidths": 2, "zorder": 3}


def draw(sweep: Sweep, path: Path) -> None:
    with matplotlib.rc_context({"font.size": 9}):
        figure = Figure((10, 4), layout="constrained")
        chunks, searches = figure.subplots(1, 2)
        _chunks(chunks, sweep)
        _searches(searches, sweep)
        for axes in chunks, searches:
            axes.spines[["top", "right"]].set_visible(False)
            axes.margins(0.15)
            axes.set_ylabel("WER, %")
            if axes.get_legend_handles_labels()[0]:
                axes.legend(loc="upper right")
        with atomically(path) as partial:
            figure.savefig(partial, format=path.suffix[1:].lower(), dpi=120)


def _chunks(axes: Axes, sweep: Sweep) -> None:
    points = {
        chunk.chunk_ms: (1000 * delay.median, chunk.trial.wer)
        for chunk in sweep.chunks
        if (delay := chunk.latency.emission) and math.isfinite(delay.median)
    }
    _line(axes, {f"{ms} ms" if ms else "full context": point for ms, point in points.items()})
    if sweep.live_chunk_ms in points:
        axes.scatter(*points[sweep.live_chunk_ms], label="for live streams", **RING)  # type: ignore[arg-type]
    axes.set_xscale("symlog", linthresh=500, linscale=0.7)  # A word may show before it has ended.
    axes.xaxis.set_major_locator(FixedLocator(DELAY_TICKS_MS))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.set(title="Chunk size", xlabel="median delay from a word's end to its text, ms")


def _searches(axes: Axes, sweep: Sweep) -> None:
    def point(trial: Trial) -> tuple[float, float]:
        return 1000 * trial.cpu_seconds / max(sweep.first.audio_seconds, 1e-3), trial.wer

    costs, rates = zip(*map(point, sweep.trials), strict=True)
    axes.scatter(costs, rates, s=12, color="silver", label="tried")
    beams = {t.options.beam: t for t in sweep.trials if t.differs_only_in("beam", sweep.chosen)}
    if len(beams) > 1:
        _line(axes, {str(beam): point(beams[beam]) for beam in sorted(beams)}, "beam")
    axes.scatter(*point(sweep.trials[0]), marker="x", color="black", zorder=3, label="before")
    axes.scatter(*point(sweep.chosen), label="chosen", **RING)  # type: ignore[arg-type]
    axes.set(title="Beam and weights", xlabel="CPU time for a second of audio, ms")


def _line(axes: Axes, points: dict[str, tuple[float, float]], name: str = "") -> None:
    xs, ys = ([point[axis] for point in points.values()] for axis in (0, 1))
    axes.plot(xs, ys, "o-", color=LINE, label=name)
    for label, point in points.items():
        axes.annotate(label, point, (7, 7), textcoords="offset points", color=LINE)
