"""`harken export`"""

from pathlib import Path
from typing import Literal

from harken.bundle import Precision
from harken.cli.console import hint
from harken.cli.options import check_model
from harken.cli.status import progress_bar
from harken.errors import HarkenError, needs_extra


def export(
    run: Path,
    /,
    *,
    out: Path,
    dev: Path | None = None,
    precision: Precision = "int8",
    trainable: bool = False,
    target: Literal["harken", "sherpa-onnx"] = "harken",
    chunk_ms: int | None = None,
    left_context_ms: int | None = None,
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
    target
        sherpa-onnx writes a CTC or stateless transducer model for C++, Android and iOS.
    chunk_ms
        For sherpa-onnx, where it is fixed at export. The default is the run's own, or 640.
    left_context_ms
        The same. The default is the run's own, or 2560.
    """
    if target == "sherpa-onnx":
        if dev or trainable:
            raise HarkenError("--dev and --trainable are not for --target sherpa-onnx")
        _for_sherpa(run, out, precision, chunk_ms, left_context_ms)
        return
    if chunk_ms is not None or left_context_ms is not None:
        raise HarkenError("an export for Harken takes any context: give it when you decode")
    with needs_extra("train", "exporting"):
        from harken.export import exporter

    check_model(run)
    with progress_bar("exporting"):
        measurements = exporter.export(run, out, precision, dev, trainable)
    print(f"{'':4} {'size MB':>8} {'memory MB':>10} {'RTF':>7} {'WER %':>6} {'CER %':>6}")
    for name, (size, memory, rtf, *rates) in measurements.items():
        errors = " ".join(f"{'-':>6}" if rate is None else f"{rate:6.2f}" for rate in rates)
        kept = f"  written to {out}" if name == precision else ""
        print(f"{name} {size:8.1f} {memory:10.1f} {rtf:7.4f} {errors}{kept}")
    hint("next: harken evaluate, transcribe or serve, with", "--model", out)


def _for_sherpa(run: Path, out: Path, precision: Precision, *context: int | None) -> None:
    with needs_extra("train", "exporting"):
        from harken.export.sherpa import export_sherpa

    check_model(run)
    with progress_bar("exporting"):
        features = export_sherpa(run, out, precision, *context).model.config.features
    for file in sorted(out.iterdir()):
        print(f"{file.stat().st_size / 1e6:6.1f} MB  {file}")
    print(f"load it with sample_rate={features.sample_rate} and feature_dim={features.mel_bins}")
