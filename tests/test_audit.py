import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from media import write_audio
from speech_corpus import RATE, call, planted_corpus, sentence, spoken

from harken.audio import resample
from harken.audit import audit, parallel
from harken.audit.characters import flag_characters
from harken.audit.ear import Ear
from harken.audit.findings import Entry
from harken.corpora import read_corpus
from harken.corpora.splits import assign_splits, speakers_of
from harken.errors import HarkenError
from harken.manifest import Utterance
from harken.progress import quietly
from harken.text.normaliser import TextNormaliser

ENGLISH = TextNormaliser(language="en")


def found(result):
    return sorted((f.utterance.key, f.kind, f.left_out) for f in result.findings)


def one(tmp_path, samples, rate=RATE, txt="yes", **fields):
    wav = write_audio(tmp_path / "one.wav", samples, rate)
    return audit({"all": [Utterance("one", wav, txt, **fields)]}, ENGLISH)


def test_one_of_each_planted_fault_is_reported_and_nothing_else(tmp_path):
    expected = planted_corpus(tmp_path)
    splits = read_corpus(tmp_path)
    result = audit(splits, ENGLISH)
    assert found(result) == sorted(expected)
    assert splits == read_corpus(tmp_path)
    for name, kept in result.kept.items():
        lost = sum(f.left_out for f in result.findings if f.split == name)
        assert len({u.key for u in kept}) == len(kept) == len(splits[name]) - lost


def test_clean_librispeech_is_not_flagged(public_data):
    result = audit(read_corpus(public_data / "librispeech-sample"), ENGLISH)
    assert found(result) == []


@pytest.mark.parametrize("snr", [0, 10, 30])
def test_snr_is_that_of_the_added_noise(tmp_path, snr):
    speech = 0.3 * np.pad(sentence(0)[0], RATE // 4)
    noise = np.random.default_rng(0).normal(0, speech.std() / 10 ** (snr / 20), len(speech))
    assert one(tmp_path, speech + noise).entries["all"][0].sound.snr == pytest.approx(snr, abs=2)


def test_quiet_speech_is_kept_and_an_idle_line_is_not(tmp_path):
    assert found(one(tmp_path, 0.004 * sentence(0)[0])) == []
    hum = 0.2 + np.random.default_rng(0).normal(0, 1e-3, RATE)
    assert found(one(tmp_path, hum)) == [("one", "silent", True)]


def test_clipping_is_found_after_the_audio_was_turned_down(tmp_path):
    clipped = 0.3 * np.clip(5 * sentence(0)[0], -1, 1)
    assert found(one(tmp_path, clipped)) == [("one", "clipped", False)]


@pytest.mark.parametrize("samples", [1, 399, 1300])
@pytest.mark.parametrize("channels", [1, 2])
def test_a_few_samples_are_too_short(tmp_path, samples, channels):
    audio = np.full((channels, samples), 0.1)
    assert found(one(tmp_path, audio)) == [("one", "too short", True)]


def test_a_telephone_corpus_is_not_flagged_as_narrowband(tmp_path):
    assert found(one(tmp_path, resample(sentence(0)[0], RATE, 8000), 8000)) == []


def test_a_truncated_file_is_left_out_without_a_warning_on_screen(tmp_path, caplog):
    wav = write_audio(tmp_path / "a.flac", np.tile(sentence(0)[0], 4), RATE, "flac")
    wav.write_bytes(wav.read_bytes()[: wav.stat().st_size // 2])
    parts = [("whole", None, None), ("early", 0, 1.5), ("late", 6, 7)]
    result = audit({"all": [Utterance(k, wav, "yes", a, b) for k, a, b in parts]}, ENGLISH)
    assert found(result) == [("late", "unreadable", True), ("whole", "damaged", True)]
    assert not caplog.records


def test_damage_inside_a_segment_is_found_and_moves_no_other(tmp_path):
    wav = write_audio(tmp_path / "a.flac", np.resize(sentence(0)[0], 8 * RATE), RATE, "flac")
    parts = [Utterance(str(at), wav, sentence(0)[1], at, at + 2.5) for at in (0, 2.5, 5.5)]
    before = [entry.digest for entry in audit({"all": parts}, ENGLISH).entries["all"]]
    data, hole = wav.read_bytes(), wav.stat().st_size // 8
    wav.write_bytes(data[: 7 * hole // 2] + bytes(hole) + data[7 * hole // 2 + hole :])
    result = audit({"all": parts}, ENGLISH)
    assert found(result) == [("2.5", "damaged", True)]
    assert [entry.digest for entry in result.entries["all"]][::2] == before[::2]


def test_a_transcript_of_only_the_first_words_is_doubted(tmp_path):
    samples, text = sentence(0)
    assert found(one(tmp_path, np.tile(samples, 10), txt=f"{text} " * 10)) == []
    assert found(one(tmp_path, np.pad(samples, 10 * RATE), txt=text)) == []
    scant = one(tmp_path, np.tile(samples, 10), txt="turn on")
    assert found(scant) == [("one", "too little text", False)]


def test_a_recording_that_every_row_names_whole_is_measured_once(tmp_path, monkeypatch):
    ears = []
    monkeypatch.setattr("harken.audit.listening.Ear", lambda *a: ears.append(a) or Ear(*a))
    whole = spoken(tmp_path, 0)
    result = audit({"all": [replace(whole, key=str(row)) for row in range(50)]}, ENGLISH)
    assert len(ears) == 1 and len(result.kept["all"]) == 50


def test_one_pass_over_a_recording_hears_what_each_clip_would(tmp_path):
    wav = write_audio(tmp_path / "a.flac", np.tile(sentence(0)[0], 30), RATE, "flac")
    spans = [(0, 3), (2.5, 4.25), (2.5, 3), (10.123, 14.2), (50, None), (45, 46)]
    utterances = [Utterance(str(i), wav, "yes", *span) for i, span in enumerate(spans)]
    for entry in audit({"all": utterances}, ENGLISH).entries["all"]:
        alone = one(tmp_path, entry.utterance.clip.read(RATE)).entries["all"][0]
        assert (entry.digest, entry.seconds) == (alone.digest, alone.seconds)


def test_overlapping_stretches_are_shared_audio_and_neighbours_are_not(tmp_path):
    wav = write_audio(tmp_path / "a.wav", np.tile(sentence(0)[0], 6), RATE)
    train = [Utterance(str(start), wav, "yes", start, start + 2.1) for start in (0, 2, 4, 6)]
    test = [Utterance("test", wav, "yes", 3.9, 6.2)]
    assert found(audit({"train": train, "test": test}, ENGLISH)) == [("4", "shared audio", True)]


def test_a_corpus_that_validates_on_itself_loses_nothing(tmp_path):
    utterances = [spoken(tmp_path, index) for index in range(3)]
    kept = audit({"train": utterances, "dev": utterances}, ENGLISH).kept
    assert [replace(u, duration=None) for u in kept["train"] + kept["dev"]] == 2 * utterances


@pytest.mark.parametrize(
    ("texts", "flagged"),
    [
        (["我们走吧", "今天下雨", "饕餮盛宴", "魑魅魍魉", "你好 п"], {4: "rare characters"}),
        (["déjà vu", "été", "un garçon", "bonjour", "zèbre"], {}),
        (["a cat", "a hat", "a mat", "a quiz", "a café"], {4: "rare characters"}),
        (["ein hund", "42 hunde", "ein huhn", "zwei", "drei"], {1: "digits"}),
    ],
)
def test_rare_characters_depend_on_the_script(texts, flagged):
    entries = [Entry(Utterance("", Path(), text), text=text) for text in texts]
    flag_characters(entries)
    assert {i: entry.notes[0][0] for i, entry in enumerate(entries) if entry.notes} == flagged


def echoed(samples, seed):
    times = np.arange(RATE // 2) / RATE
    room = np.random.default_rng(seed).normal(0, 0.03, len(times)) * np.exp(-14 * times)
    return 0.2 * np.convolve(samples, np.r_[np.zeros(100), 1, room])[: len(samples)]


def typing(length):
    return np.random.default_rng(0).normal(0, 0.1, length) * (np.arange(length) % 5000 < 300)


@pytest.mark.parametrize(
    ("sides", "channel", "kinds"),
    [
        (lambda speech: [speech, speech], None, []),
        (lambda speech: [echoed(speech, 0), echoed(speech, 1)], None, []),
        (lambda speech: [0 * speech, speech], 1, []),
        (lambda speech: [speech, typing(len(speech))], 0, []),
        (lambda speech: [-0.9 * speech, speech], 1, ["opposite phase"]),
    ],
)
def test_ordinary_stereo_passes(tmp_path, sides, channel, kinds):
    result = one(tmp_path, sides(sentence(0)[0]))
    assert [finding.kind for finding in result.findings] == kinds
    assert result.kept["all"][0].channel == channel


@pytest.mark.parametrize("turns", [[(0, 0), (1, 2)], [(0, 0), (1, 0)]])
def test_a_call_is_refused_unless_its_channel_is_named(tmp_path, turns):
    with pytest.raises(HarkenError, match=r"one\.wav: .*different speech.*--channel"):
        one(tmp_path, call(turns))
    assert found(one(tmp_path, call(turns), channel=1)) == []


@pytest.mark.parametrize(("speakers", "last"), [("ABAB", [1]), ([None] * 4, [])])
def test_segments_tell_their_channel_by_who_talks(tmp_path, speakers, last):
    sides = call([(0, 0), (1, 3), (0, 6), (1, 9), (0, 9.5)])
    wav = write_audio(tmp_path / "call.wav", sides + 0.03 * sides[::-1], RATE)
    turns = [
        Utterance(str(i), wav, "yes", 3 * i, 3 * i + 2.5, speaker=speaker)
        for i, speaker in enumerate(speakers)
    ]
    result = audit({"all": turns}, ENGLISH)
    assert [u.channel for u in result.kept["all"]] == [0, 1, 0, *last]
    assert found(result) == ([] if last else [("3", "two sides", True)])


def test_little_work_starts_no_process(tmp_path, monkeypatch):
    monkeypatch.setattr(parallel, "_in_workers", None)
    assert parallel.parallel_map(abs, [-1, -2, -3], "", quietly) == [1, 2, 3]


def test_workers_do_not_run_a_script_again(tmp_path):
    planted_corpus(tmp_path)
    script = tmp_path / "script.py"
    script.write_text(
        "import pathlib, loky\n"
        "from harken.audit import audit, parallel\n"
        "from harken.corpora import read_corpus\n"
        "from harken.text.normaliser import TextNormaliser\n"
        "print('once')\n"
        "splits = read_corpus(pathlib.Path(__file__).parent)\n"
        "alone = audit(splits, TextNormaliser()).findings\n"
        "parallel.TRIAL_SECONDS = parallel.WORTHWHILE_SECONDS = 0\n"
        "loky.cpu_count = lambda: 2\n"
        "print(audit(splits, TextNormaliser()).findings == alone)\n",
        encoding="utf-8",
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr) == (["once", "True"], "")


def labelled(pairs):
    return [
        Utterance(str(i), Path(str(wav)), "", speaker=who) for i, (wav, who) in enumerate(pairs)
    ]


@pytest.mark.parametrize(
    ("labels", "together", "roles"),
    [
        (["Agent", "customer"], 1, True),
        (["A", "B"], 1, True),
        (["SPEAKER_00", "SPEAKER_01", "SPEAKER_02"], 3, True),
        (["spk1", "spk2", "spk3", "spk4"], 2, False),
        (["7", "84", "174"], 1, False),
    ],
)
def test_roles_are_not_speakers(labels, together, roles):
    utterances = labelled((i // together, label) for i, label in enumerate(4 * labels))
    assert {speaker is None for speaker in speakers_of(utterances)} == {roles}


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 12)), min_size=1, max_size=80))
def test_made_splits_keep_speakers_apart(pairs):
    utterances = labelled((wav, f"person {who}") for wav, who in pairs)
    names = assign_splits(utterances, [], ["dev", "test"])
    assert "train" in names
    assert ("dev" in names) == (len(pairs) > 1)
    if len(people := {who for _, who in pairs}) > 1:
        assert len({(who, name) for (_, who), name in zip(pairs, names, strict=True)}) == len(
            people
        )


def test_made_splits_keep_calls_and_copies_together():
    utterances = labelled((i // 10, ["agent", "customer"][i % 2]) for i in range(480))
    copies = [i % 240 for i in range(480)]
    names = assign_splits(utterances, copies, ["dev", "test"])
    assert [names.count(name) for name in ("train", "dev", "test")] == [400, 40, 40]
    assert names[:240] == names[240:]
    assert all(len(set(names[first : first + 10])) == 1 for first in range(0, 480, 10))


@pytest.mark.parametrize(
    ("fields", "kinds"),
    [
        ({"end": 2500.0}, ["wrong times"]),
        ({"start": 0.5, "duration": 1.0}, ["wrong times"]),
        ({"duration": 5.2}, []),
        ({"end": 5.0, "duration": 1.0}, []),
    ],
)
def test_times_that_cannot_be_the_audios_are_left_out(tmp_path, fields, kinds):
    result = one(tmp_path, np.resize(sentence(0)[0], 6 * RATE), **fields)
    assert found(result) == [("one", kind, True) for kind in kinds]


@pytest.mark.parametrize(
    ("texts", "kept"),
    [(["good morning", "hello", "my card"], 0), (["the fan", "a fan", "the fans", "the van"], 4)],
)
def test_segments_without_times_are_left_out_but_not_second_opinions(tmp_path, texts, kept):
    whole = spoken(tmp_path, 0)
    result = audit({"all": [replace(whole, key=text, txt=text) for text in texts]}, ENGLISH)
    assert {finding.kind for finding in result.findings} == {"conflicting text"}
    assert len(result.kept["all"]) == kept


@pytest.mark.parametrize("text", ["café", "\ufeffyes", "it\u2019s"])
def test_utf8_that_was_read_as_cp1252_is_noticed(tmp_path, text):
    (finding,) = one(tmp_path, sentence(0)[0], txt=text.encode().decode("cp1252")).findings
    assert "wrong encoding" in finding.detail
