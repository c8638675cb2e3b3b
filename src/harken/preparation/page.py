"""The audit as one page that needs no other file, whatever the corpus's size."""

import io
from pathlib import Path

import numpy as np

from harken.pages import COLOURS, render
from harken.preparation.lists import LEFT_OUT_FILE, WARNINGS_FILE
from harken.preparation.summary import HEADINGS, Summary

PAGE_FILE = "audit.html"
ROWS_A_KIND = 100
BINS, RATES_SHOWN = 40, 8
COLOUR = COLOURS[0]


def write_page(folder: Path, summary: Summary) -> None:
    values = {
        "summary": summary,
        "headings": HEADINGS,
        "plots": _plots(summary),
        "limit": ROWS_A_KIND,
        "lists": {True: LEFT_OUT_FILE, False: WARNINGS_FILE},
    }
    (folder / PAGE_FILE).write_text(render(f"preparation/{PAGE_FILE}", values), encoding="utf-8")


def _plots(summary: Summary) -> bytes:
    """An SVG picture. None of the users' text is in it."""
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "harken", "font.size": 9}):
        figure = Figure((10, 5))
        figure.subplots_adjust(0.07, 0.1, 0.98, 0.94, wspace=0.22, hspace=0.55)
        (durations, snrs), (rates, speakers) = figure.subplots(2, 2)
        for axes, values, title, unit in (
            (durations, summary.seconds, "Durations", "seconds"),
            (snrs, summary.snrs, "Estimated SNR", "dB"),
        ):
            axes.stairs(*np.histogram(values, BINS), fill=True, color=COLOUR)
            axes.set(title=title, xlabel=unit, ylabel="utterances")
        names, counts = zip(*summary.rates.most_common(RATES_SHOWN), strict=True)
        bars = rates.bar([name.replace(", ", "\n") for name in names], counts, 0.6, color=COLOUR)
        rates.bar_label(bars, [f"{count:,}" for count in counts])
        rates.set(title="Sample rates", ylabel="utterances", xlim=(-0.6, max(len(names), 4) - 0.4))
        rates.margins(y=0.15)
        speakers.set(title="Speech by speaker", xlabel="speakers, most first", ylabel="minutes")
        if count := len(summary.speaker_seconds):
            edges = np.unique(np.linspace(0, count, 10 * BINS).astype(int))
            minutes = np.array(summary.speaker_seconds)[edges[:-1]] / 60
            speakers.stairs(minutes, edges, fill=True, color=COLOUR)
        else:
            speakers.text(0.5, 0.5, "The speakers are unknown.", ha="center")
            speakers.set_axis_off()
        for axes in figure.axes:
            axes.spines[["top", "right"]].set_visible(False)
        for axis in durations.yaxis, snrs.yaxis, rates.yaxis, speakers.xaxis:
            axis.set_major_locator(MaxNLocator(5, integer=True))
        figure.savefig(picture := io.BytesIO(), format="svg", metadata={"Date": None})
    return picture.getvalue()
