"""`harken import-wenet`"""

from pathlib import Path

from harken.errors import needs_extra


def import_wenet(
    folder: Path, /, *, out: Path, checkpoint: Path | None = None, language: str | None = None
) -> None:
    """Turn a WeNet U2, U2++ or transducer checkpoint into a run.

    Parameters
    ----------
    folder
        It holds train.yaml, final.pt, units.txt and, for subwords, the SentencePiece model.
    out
        The run folder to write. It must not hold anything yet.
    checkpoint
        Other weights than final.pt, such as an average.
    language
        A code such as en, zh or de, for normalising text. By default the units tell it.
    """
    with needs_extra("train", "importing"):
        from harken.importers import wenet
        from harken.runtime.methods import methods_of

    run = wenet.import_wenet(folder, out, checkpoint, language)
    parameters = sum(weight.numel() for weight in run.model.parameters())
    normaliser = run.units.normaliser
    print(f"{parameters / 1e6:.1f} M parameters and {len(run.units)} {run.units.kind} units")
    print(f"{normaliser.describe()}; letter case: {normaliser.case}")
    print(f"methods: {', '.join(methods_of(run.spec().graphs))}")
    if run.decoding.chunk_ms == 0:
        print("it was not trained to stream, so it decodes in full context")
    print(f"written to {out}")
