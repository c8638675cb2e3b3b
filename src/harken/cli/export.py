"""`harken export`"""

from pathlib import Path

from harken.bundle import Precision
from harken.errors import needs_extra


def export(
    run: Path,
    /,
    *,
    out: Path,
    dev: Path | None = None,
    precision: Precision = "int8",
    trainable: bool = False,
) -> None:
    """Write a run as a self-contained folder that runs without PyTorch.

    Parameters
    ----------
    run
        A finished training run, or a pretrained model.
    out
        The folder to write. It must not hold anything yet.
    dev
        Data on which to score both precisions. The default is the run's validation set.
    precision
        Which of the two to keep.
    trainable
        Let init= start from the folder too. It adds only the weights that no graph has.
    """
    with needs_extra("train", "exporting"):
        from harken.export import exporter

    measurements = exporter.export(run, out, precision, dev, trainable)
    print(f"{'':4} {'size MB':>8} {'memory MB':>10} {'RTF':>7} {'WER %':>6} {'CER %':>6}")
    for name, (size, memory, rtf, *rates) in measurements.items():
        errors = " ".join(f"{'-':>6}" if rate is None else f"{rate:6.2f}" for rate in rates)
        kept = f"  written to {out}" if name == precision else ""
        print(f"{name} {size:8.1f} {memory:10.1f} {rtf:7.4f} {errors}{kept}")
