"""Reads, checks, cuts and splits a corpus, and writes it as one folder."""

import logging
from collections import Counter
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Literal

from pydantic import Field

from harken.audit.channels import Channel, measure_splits
from harken.audit.checks import MAX_SECONDS, judge
from harken.audit.findings import Audit, Entries, Entry
from harken.audit.marker import write_marker
from harken.corpora import read_corpus
from harken.corpora.speaker_folders import name_speakers_by_folder
from harken.corpora.splits import Split, Splits, assign_splits, voices_of
from harken.corpora.unpaired import warn_of_unlisted
from harken.cutting.pieces import LONGEST_SECONDS
from harken.errors import HarkenError
from harken.manifest import Utterance, write_manifest
from harken.pages import visible
from harken.preparation.audio_folder import gather_audio
from harken.preparation.labelling import MODEL_FIELD, Labeller, label
from harken.preparation.lists import write_findings
from harken.preparation.page import write_page
from harken.preparation.shards import write_shards
from harken.preparation.shortening import ORIGINAL_FIELD, cut_long, trim_silence
from harken.preparation.summary import Summary, summarise
from harken.progress import OnProgress, quietly
from harken.runtime.backend import Backend
from harken.settings import Settings
from harken.storage import DEFAULT_ENCODING, atomically, require_unused, require_writable
from harken.text.normaliser import TextConfig, TextNormaliser

logger = logging.getLogger(__name__)

SNR_FIELD = "snr"


class Preparation(Settings):
    encoding: str = DEFAULT_ENCODING
    text: TextConfig = TextConfig()
    channel: Channel = None
    speaker_folders: bool = False
    trim: bool = False
    max_seconds: float = Field(MAX_SECONDS, gt=0)
    split: Literal["train", "dev", "test"] | None = None
    """Everything goes to this split."""
    audio: Literal["linked", "in place", "shards"] = "linked"


def prepare(
    source: Path,
    out: Path,
    settings: Preparation,
    aligner: Backend | None = None,
    on_progress: OnProgress = quietly,
    labeller: Labeller | None = None,
) -> Summary:
    require_unused(out)
    require_writable(out)
    if aligner is not None and settings.max_seconds < LONGEST_SECONDS:
        raise HarkenError(
            f"--align-with makes utterances of up to {LONGEST_SECONDS} s, "
            "so --max-seconds cannot be less"
        )
    splits = _read(source, settings, labeller is not None)
    entries = measure_splits(splits, settings.channel, on_progress)
    if labeller is not None:
        entries = label(entries, labeller, on_progress)
    texts = (entry.utterance.txt for part in entries.values() for entry in part)
    normaliser = TextNormaliser.for_corpus(texts, settings.text)
    if aligner is not None:
        entries = cut_long(entries, aligner, normaliser, settings.max_seconds, on_progress)
    if settings.trim:
        trim_silence(entries, on_progress)
    audit = judge(entries, normaliser, settings.max_seconds, on_progress)
    _require_usable(audit, source)
    if settings.split is None:
        audit = Audit(_with_missing_splits(audit.entries))
    summary = summarise(audit, source, normaliser.describe() + _note_model_labels(audit))
    with atomically(out) as partial:
        partial.mkdir()
        lists = _write_splits(partial, audit, settings, on_progress)
        texts = (entry.text for entry in audit.entries.get("train", []) if entry.kept)
        write_marker(partial, lists, normaliser, "".join(sorted(set(chain.from_iterable(texts)))))
        write_findings(partial, audit.findings)
        write_page(partial, summary)
    return summary


def _read(source: Path, settings: Preparation, unlabelled: bool) -> Splits:
    corpus = read_corpus(source, settings.encoding, unlabelled)
    splits = {name: part for name, part in corpus.items() if part}
    if not splits:
        raise HarkenError(f"{source}: it has no utterances")
    warn_of_unlisted(splits, source)
    if settings.speaker_folders:
        name_speakers_by_folder([u for part in splits.values() for u in part], source)
    if settings.split is not None:
        return {settings.split: [utterance for part in splits.values() for utterance in part]}
    return splits


def _note_model_labels(audit: Audit) -> str:
    counts = {name: sum(MODEL_FIELD in u.extra for u in part) for name, part in audit.kept.items()}
    if counts.get("dev") or counts.get("test"):
        logger.warning(
            "dev or test is model-labelled, so scores on it measure agreement with that model"
        )
    return f"; model-labelled utterances: {total:,}" if (total := sum(counts.values())) else ""


def _require_usable(audit: Audit, source: Path) -> None:
    if not any(audit.kept.values()):
        ((kind, _),) = Counter(finding.kind for finding in audit.findings).most_common(1)
        example = next(finding for finding in audit.findings if finding.kind == kind)
        reason = visible(f"{example.utterance.key} ({kind}): {example.detail}", 1000)
        raise HarkenError(f"{source}: no utterance can be used; for one, {reason}")


def _with_missing_splits(entries: Entries) -> Entries:
    """A source without splits gets all three, and a training set gets a validation set."""
    whole: Split = "all" if "all" in entries else "train"
    if whole not in entries or "dev" in entries:
        return entries
    usable = [entry for entry in entries[whole] if entry.kept]
    utterances = [entry.utterance for entry in usable]
    held: tuple[Split, ...] = ("dev", "test") if whole == "all" else ("dev",)
    names = assign_splits(utterances, [entry.digest for entry in usable], held)
    voices = voices_of(utterances)
    if len(set(voices)) < len(set(zip(voices, names, strict=True))):
        logger.warning(
            "with only one speaker or recording, the splits share it, and scores will be too good"
        )
    made: Entries = {"train": [], "dev": [], "test": entries.get("test", [])}
    places = iter(names)
    for entry in entries[whole]:
        made[next(places) if entry.kept else "train"].append(entry)
    return {name: part for name, part in made.items() if part}


def _write_splits(
    folder: Path, audit: Audit, settings: Preparation, on_progress: OnProgress
) -> list[Path]:
    splits = {
        name: utterances
        for name, part in audit.entries.items()
        if (utterances := [_as_written(entry) for entry in part if entry.kept])
    }
    if settings.audio == "shards":
        return [write_shards(folder, name, part, on_progress) for name, part in splits.items()]
    if settings.audio == "linked":
        gather_audio(folder, [u for part in splits.values() for u in part], on_progress)
    manifests = {folder / f"{name}.jsonl": part for name, part in splits.items()}
    for path, part in manifests.items():
        write_manifest(path, part)
    return list(manifests)


def _as_written(entry: Entry) -> Utterance:
    utterance, extra = entry.utterance, dict(entry.utterance.extra)
    if entry.text != utterance.txt:
        extra.setdefault(ORIGINAL_FIELD, utterance.txt)
    if entry.sound:
        extra[SNR_FIELD] = round(entry.sound.snr, 1)
    return replace(utterance, txt=entry.text, extra=extra)
