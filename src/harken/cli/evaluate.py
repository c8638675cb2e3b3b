"""`harken evaluate`"""

import itertools
from json import dumps
from pathlib import Path

from harken.cli.console import progress_bar, report
from harken.cli.options import Decoding, Model, load_model


def evaluate(
    data: Path,
    /,
    *,
    model: Model = None,
    json: bool = False,
    aligner: Path | None = None,
    options: Decoding = None,
) -> int:
    """Measure a model's word and character error rates, and its speed.

    Parameters
    ----------
    data
        A manifest, or a corpus, of which the test split is scored.
    json
        Print one JSON object.
    aligner
        A model with a CTC head. Emission delay is measured against its forced alignment.
    """
    from harken import evaluation
    from harken.corpora import read_split

    utterances = read_split(data, "test", "dev")
    recognizer = load_model(model, options)
    aligning = load_model(aligner, method="ctc-greedy").backend if aligner else None
    done = itertools.count(1)
    with progress_bar("decoding") as show:
        scores = evaluation.evaluate(
            recognizer, utterances, lambda: show(next(done) / len(utterances), "")
        )
    for failure in scores.failures:
        report(failure)
    counts = scores.counts
    delay = evaluation.emission_delay(scores, aligning) if aligning else None
    if json:
        print(
            dumps(scores.summary() | ({} if delay is None else {"delay_ms": round(1000 * delay)}))
        )
    else:
        print(
            f"WER {counts.wer:.2f}% ({counts.word_errors} of {counts.words} words), "
            f"CER {counts.cer:.2f}%, RTF {scores.rtf:.4f}, {counts.utterances} utterances"
            + ("" if delay is None else f", mean emission delay {1000 * delay:.0f} ms")
        )
    return int(bool(scores.failures))
