"""Finds what is wrong with a corpus, for `prepare` and for `train` on unprepared data."""

from harken.audit.channels import measure_splits
from harken.audit.checks import MAX_SECONDS, judge
from harken.audit.findings import Audit, Finding
from harken.audit.marker import is_prepared
from harken.corpora.splits import Splits
from harken.progress import OnProgress, quietly
from harken.text.normaliser import TextNormaliser

__all__ = ["Audit", "Finding", "audit", "is_prepared"]


def audit(
    splits: Splits,
    normaliser: TextNormaliser,
    max_seconds: float = MAX_SECONDS,
    on_progress: OnProgress = quietly,
) -> Audit:
    """Decode and check every utterance. `splits` is not changed, and a split may end up empty.

    Calls are refused where nothing tells which side a transcript means.
    """
    return judge(measure_splits(splits, None, on_progress), normaliser, max_seconds, on_progress)
