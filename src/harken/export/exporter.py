"""Exports a run in both precisions, measures them, and keeps one."""

import logging
import shutil
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import filelock
import onnx_ir as ir

from harken.bundle import Precision, model_folder
from harken.corpora import read_split
from harken.errors import HarkenError
from harken.export.folder import write_folder
from harken.export.measure import Measurement, measure
from harken.export.quantise import quantise
from harken.export.tracing import trace
from harken.importers.pretrained import load_pretrained
from harken.manifest import Utterance, read_manifest, write_manifest
from harken.model.run import DEV_FILE, Run, Runnable
from harken.pretrained import is_pretrained
from harken.progress import OnProgress, quietly
from harken.runtime.options import DecodingOptions
from harken.storage import atomically, require_unused

logger = logging.getLogger(__name__)


def write_precisions(
    source: Runnable,
    folders: Mapping[Precision, Path],
    on_progress: OnProgress = quietly,
    trainable: bool = False,
) -> None:
    graphs: dict[str, ir.Model] = {}
    functions = source.model.graphs()
    for name, graph in functions.items():
        logger.info("exporting %s", name)
        on_progress(len(graphs) / (len(functions) + 1), name)
        graphs[name] = trace(source.model, graph)
    on_progress(len(graphs) / (len(functions) + 1), "writing")
    for precision in sorted(folders):  # fp32 first, since quantising changes the graphs.
        for model in graphs.values() if precision == "int8" else ():
            quantise(model)
        spec = source.spec().model_copy(update={"precision": precision})
        run = source if trainable and isinstance(source, Run) else None
        write_folder(folders[precision], spec, source.units, graphs, run)


def write_both(source: Runnable, folder: Path, trainable: bool = False) -> dict[Precision, Path]:
    folders: dict[Precision, Path] = {"fp32": folder / "fp32", "int8": folder / "int8"}
    write_precisions(source, folders, trainable=trainable)
    return folders


def convert(name: Path, out: Path, on_progress: OnProgress = quietly) -> None:
    """A pretrained model becomes an exported folder in int8, unless it is one by now."""
    out.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(out.parent / f"{out.name}.lock"):
        if not out.exists():
            logger.info("converting %s, this once, into %s", name, out)
            with atomically(out) as partial:
                write_precisions(load_pretrained(name), {"int8": partial}, on_progress)


def export(
    run_folder: Path,
    out: Path,
    precision: Precision = "int8",
    dev_data: Path | None = None,
    trainable: bool = False,
) -> dict[Precision, Measurement]:
    require_unused(out)
    if trainable and is_pretrained(run_folder):
        raise HarkenError(f"--trainable is for a run; init= takes {run_folder} as it is")
    run = load_pretrained(run_folder) if is_pretrained(run_folder) else Run.load(run_folder)
    utterances = read_split(dev_data, "dev", "test") if dev_data else _own_dev(run_folder)
    for utterance in utterances:
        utterance.clip.seconds()  # Error rates from only some of them would mislead.
    with atomically(out) as partial, TemporaryDirectory(prefix=".", dir=partial.parent) as name:
        scratch = Path(name)
        folders = write_both(run, scratch, trainable)
        for name in _own_files(run):
            for folder in folders.values():
                shutil.copyfile(model_folder(run_folder) / name, folder / name)
        manifest = scratch / DEV_FILE if utterances else None
        if manifest:
            write_manifest(manifest, utterances)
        logger.info("measuring both precisions")
        measurements = {kind: measure(folder, manifest) for kind, folder in folders.items()}
        folders[precision].rename(partial)
    return measurements


def _own_files(run: Runnable) -> list[str]:
    """Its language models and hotwords."""
    options = DecodingOptions.parse(run.spec().decoding, "decoding options")
    return [getattr(options, option) for option in options.fused()]


def _own_dev(run_folder: Path) -> list[Utterance]:
    manifest = run_folder / DEV_FILE
    utterances = read_manifest(manifest) if manifest.exists() else []
    if not all(utterance.wav.exists() for utterance in utterances):
        logger.warning("%s: its audio has moved; give --dev to get error rates", manifest)
        return []
    return utterances
