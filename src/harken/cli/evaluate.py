"""`harken evaluate`"""

from json import dumps
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from harken.bundle import BUNDLED_NAME
from harken.cli.console import hint, report
from harken.cli.options import Decoding, load_model
from harken.cli.status import progress_bar
from harken.errors import HarkenError
from harken.storage import require_writable

LiveCount = Annotated[int, Parameter(validator=validators.Number(gte=0))]


def evaluate(
    data: Path,
    /,
    *,
    model: list[Path] | None = None,
    json: bool = False,
    by: list[str] | None = None,
    page: Annotated[Path | None, Parameter(name="--report")] = None,
    live: LiveCount = 20,
    aligner: Path | None = None,
    options: Decoding = None,
) -> int:
    """Measure a model's error rates, speed and latency, or compare two models.

    Parameters
    ----------
    data
        A manifest, or a corpus, of which the test split is scored, or else dev.
    model
        An exported folder, a run, or a pretrained model's name. Default: bundled. Give it twice to
        test whether two models differ.
    json
        Print one JSON object.
    by
        Also score each value or range of duration, snr, speaker or another field. Repeatable.
    page
        An HTML page to write, with plots, confusions and the worst utterances.
    live
        How many of the utterances are also streamed, to measure latency.
    aligner
        A model with a CTC head. Emission delay is measured against its forced alignment.
    """
    from harken.corpora import choose_split, read_corpus
    from harken.evaluation.assessment import assess
    from harken.evaluation.records import as_record
    from harken.evaluation.report import write_report
    from harken.evaluation.slices import find_fields
    from harken.evaluation.wording import screen_lines
    from harken.runtime.aligner import require_ctc

    if model and len(model) > 2:
        raise HarkenError(f"--model: give one model, or two to compare, not {len(model)}")
    if page:
        require_writable(page, ".html", ".htm")
    splits = read_corpus(data)
    utterances = choose_split(splits, data, "test", "dev")
    if len(splits) > 1 and "test" not in splits:
        report(f"{data}: it has no test split; dev is scored, which flatters a model tuned on it")
    fields = find_fields(by or [], utterances, data)
    names: list[Path | None] = [*model] if model else [None]
    if not model:
        hint("scoring the bundled model; --model names another")
    models = [(str(name or BUNDLED_NAME), load_model(name, options)) for name in names]
    threads = options.threads if options else None
    aligning = load_model(aligner, threads=threads).backend if aligner else None
    if aligning:
        require_ctc(aligning, aligner)
    usual = ["duration", "snr", *["speaker"] * any(u.speaker for u in utterances)]
    with progress_bar("evaluating") as show:
        assessment = assess(models, utterances, live, aligning, show)
        for field in dict.fromkeys(fields + usual if page else fields):
            assessment.add_slices(field, show)
    for failure in assessment.failures:
        report(failure)
    if not assessment.scores[0].rate.counts.words:
        report(
            f"{data}: its transcripts have no words, so only the counts of insertions mean anything"
        )
    if json:
        print(dumps(as_record(assessment, fields)))
    else:
        print(*screen_lines(assessment, fields), sep="\n")
    if page:
        write_report(page, assessment, data)
        hint(f"wrote {page}; open it in a browser")
    return int(bool(assessment.failures))
