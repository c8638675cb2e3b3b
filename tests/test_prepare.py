import csv
import errno
import json
import shutil
import tarfile
from html.parser import HTMLParser
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from media import write_audio
from speech_corpus import RATE, call, planted_corpus, sentence, spoken
from tones import ToneModel

from harken.audio import Clip
from harken.audio.activity import VoiceActivity
from harken.audio.meter import Sound
from harken.audit import is_prepared
from harken.audit.findings import Audit, Entry
from harken.corpora import read_corpus
from harken.errors import HarkenError
from harken.manifest import Utterance, read_manifest, write_manifest
from harken.preparation import prepare as preparation
from harken.preparation import shards
from harken.preparation.page import write_page
from harken.preparation.summary import summarise
from harken.runtime.options import DecodingOptions
from harken.runtime.recognizer import Recognizer
from harken.runtime.result import join_texts
from harken.runtime.turns import turns_of
from harken.runtime.words import Word


@pytest.fixture
def source(tmp_path):
    (tmp_path / "source").mkdir()
    return tmp_path / "source"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def prepare(cli, source, out):
    """Prepares these utterances, and returns what the command does."""

    def run(utterances, *options):
        write_manifest(source / "all.jsonl", utterances)
        return cli("prepare", source / "all.jsonl", "--out", out, *options)

    return run


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def everything(folder):
    return {u.key: u for part in read_corpus(folder).values() for u in part}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_every_planted_fault_is_on_screen_on_the_page_and_in_a_table(cli, source, out):
    expected = planted_corpus(source)
    before = contents(source)
    status, lines, _ = cli("prepare", source, "--out", out)
    assert (status, contents(source)) == (0, before)
    listed = [
        (row["key"], row["reason"], left_out)
        for name, left_out in [("left-out.csv", True), ("warnings.csv", False)]
        for row in rows(out / name)
    ]
    assert sorted(listed) == sorted(expected)
    page = Page(out / "audit.html").text
    for key, kind, _ in expected:
        assert key in page and kind in page
        assert any(line.startswith(f"  {key}: ") for line in lines)
    assert len(everything(out)) == 13
    assert lines[-1].startswith("kept 13 (8 with a warning), left out 10")


@pytest.mark.parametrize("links", [True, False])
def test_the_folder_works_when_it_is_moved_and_the_source_is_gone(
    prepare, source, out, links, monkeypatch
):
    def across_disks(*_):
        raise OSError(errno.EXDEV, "")

    if not links:
        monkeypatch.setattr(Path, "hardlink_to", across_disks)
    utterances = []
    for index in range(6):
        (folder := source / f"说 {index}").mkdir()
        utterance = spoken(folder, index, txt="Take 42!", extra={"room": "hall"})
        utterance.wav = utterance.wav.rename(folder / "same name.wav")
        utterances.append(utterance)
    assert prepare(utterances, "--language", "en")[0] == 0
    shutil.rmtree(source)
    moved = out.rename(out.with_name("moved"))
    assert {name: len(part) for name, part in read_corpus(moved).items()} == {
        "train": 4,
        "dev": 1,
        "test": 1,
    }
    for key, utterance in everything(moved).items():
        samples = sentence(int(key[1:]))[0]
        np.testing.assert_allclose(utterance.clip.read(RATE), samples, atol=1e-4)
        assert utterance.duration == pytest.approx(len(samples) / RATE, abs=1e-3)
        assert utterance.txt == "take forty two"
        assert utterance.extra.keys() == {"room", "original_txt", "snr"}
        assert utterance.extra["original_txt"] == "Take 42!"


def test_only_what_prepare_wrote_counts_as_prepared(prepare, source, out):
    utterance = spoken(source, 0)
    assert prepare([utterance], "--in-place", "--split", "test")[0] == 0
    assert read_manifest(out / "test.jsonl")[0].wav == utterance.wav
    assert is_prepared(out) and is_prepared(out / "test.jsonl") and not is_prepared(source)
    write_manifest(out / "train.jsonl", [utterance])
    assert not is_prepared(out) and is_prepared(out / "test.jsonl")
    write_manifest(out / "test.jsonl", [utterance])
    assert not is_prepared(out / "test.jsonl")
    (out / "prepared.json").write_text('{"format_version": 99}', encoding="utf-8")
    with pytest.raises(HarkenError, match="newer"):
        is_prepared(out)


def test_mistakes_get_one_line_and_leave_nothing(prepare, source, out, monkeypatch):
    def full_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(preparation, "write_page", full_disk)
    good = [spoken(source, 0)]
    for utterances, options, cause in [
        (good, [], "No space"),
        ([], [], "no utterances"),
        ([Utterance("a", source / "gone.wav", "yes")], [], "gone.wav"),
        (good, ["--channel", "top"], "--channel"),
        (good, ["--max-seconds", "0"], "max_seconds"),
        (good, ["--max-seconds", "1"], "--align-with"),
        (good, ["--shards", "--in-place"], "--in-place"),
    ]:
        status, lines, (error,) = prepare(utterances, *options)
        assert (status, lines, list(out.parent.iterdir())) == (1, [], [source])
        assert cause in error
    (out / "mine").mkdir(parents=True)
    assert "not empty" in prepare(good)[2][0]


def test_a_place_that_cannot_be_written_is_refused_before_anything_is_read(cli, tmp_path):
    (file := tmp_path / "file").touch()
    for command in ["prepare", "missing"], ["align", "missing.wav", "yes"]:
        status, _, (line,) = cli(*command, "--out", file / "out")
        assert status == 1 and line.endswith("file is not a folder that can be written to")


def test_align_names_its_own_option_for_another_encoding(cli, tmp_path):
    (text := tmp_path / "a.txt").write_text("caf\u00e9", encoding="cp1252")
    assert "give --encoding to harken prepare, align or lm" in cli("align", "a.wav", text)[2][0]


def test_users_text_stays_text(prepare, source, out):
    attacks = ["<script>alert(1)<\\script>", "=1+1", "@SUM(A1)", " +1", "[red]-1\x1b[2J"]
    faulty = [Utterance(text, source / text, text, speaker=text) for text in attacks]
    good = spoken(source, 0, attacks[0], lambda x: np.clip(9 * x, -1, 1), speaker="$\\x$<script>")
    status, lines, _ = prepare([*faulty[1:3], faulty[4], faulty[0], faulty[3], good])
    page = Page(out / "audit.html")
    assert status == 0 and "script" not in page.tags
    assert all(page.text.count(text) >= 4 for text in attacks[:4])
    screen = "\n".join(lines)
    assert attacks[0] in screen and "=1+1" in screen and "[red]-1\\x1b[2J" in screen
    table = rows(out / "left-out.csv")
    assert [table[0][column] for column in ("key", "speaker", "txt")] == ["'=1+1"] * 3
    assert not any(cell.strip().startswith(tuple("=+-@")) for r in table for cell in r.values())


def test_the_page_does_not_grow_with_the_corpus(tmp_path):
    entries = [
        Entry(
            Utterance(
                f"u{i}", Path("a.wav"), "long " * 1000, speaker=f"person {i}", duration=i % 30
            ),
            Sound(i % 30, 16000, -10, i % 50, 0.1, False, b""),
            notes=(("clipped", "all of it", False),),
        )
        for i in range(20_000)
    ]
    write_page(tmp_path, summarise(Audit({"train": entries}), tmp_path, "English"))
    assert (tmp_path / "audit.html").stat().st_size < 200_000


@pytest.mark.parametrize(("option", "channel"), [("right", 1), ("0", 0), ("mix", None)])
def test_the_remedy_for_a_call_works(prepare, source, out, option, channel):
    wav = write_audio(source / "call.wav", call([(0, 0), (1, 2)]), RATE)
    utterances = [Utterance("call", wav, "yes"), spoken(source, 5)]
    status, _, (error,) = prepare(utterances)
    assert (status, "--channel" in error, out.exists()) == (1, True, False)
    assert prepare(utterances, "--channel", option)[0] == 0
    assert {key: u.channel for key, u in everything(out).items()} == {"call": channel, "u5": None}


def test_trimming_keeps_every_word_and_little_else(prepare, source, out):
    def padded(samples):
        return np.pad(samples, (3 * RATE, 8 * RATE)) + noise[: len(samples) + 11 * RATE]

    noise = np.random.default_rng(0).normal(0, 0.003, 20 * RATE)
    utterances = [spoken(source, i, change=padded, start=i % 2) for i in (0, 171, 342)]
    utterances.append(spoken(source, 1, "hiss", lambda _: 10 * noise[: 2 * RATE]))
    assert prepare(utterances, "--trim", "--max-seconds", "6")[0] == 0
    trimmed = everything(out)
    assert trimmed.pop("hiss").end is None
    assert [row["reason"] for row in rows(out / "warnings.csv")] == ["no speech"]
    assert len(trimmed) == 3
    for key, utterance in trimmed.items():
        first, last = 3 + np.flatnonzero(np.abs(sentence(int(key[1:]))[0]) > 0.01)[[0, -1]] / RATE
        assert first - 0.6 < utterance.start < first - 0.1
        assert last + 0.1 < utterance.end < last + 0.7
        assert utterance.duration == pytest.approx(utterance.end - utterance.start)


def test_voice_activity_does_not_depend_on_packets():
    samples, activity = np.pad(sentence(0)[0], (RATE, 0)), VoiceActivity()
    whole = VoiceActivity().push(samples, RATE)[0]
    packets = [activity.push(packet, RATE)[0] for packet in np.array_split(samples, 150)]
    np.testing.assert_array_equal(np.concatenate(packets), whole)
    assert whole[:30].max() < 0.1 < 0.9 < np.median(whole[35:70])


def test_shards_hold_each_utterance_under_a_safe_name(prepare, source, out, monkeypatch):
    monkeypatch.setattr(shards, "UTTERANCES_A_SHARD", 4)
    keys = ["plain", "../../up", "a.b", "a_b", "/root", "长" * 300, "-rf"]
    utterances = [spoken(source, index, key) for index, key in enumerate(keys)]
    wav = write_audio(source / "call.wav", call([(0, 0), (1, 1)]), RATE)
    utterances.append(Utterance("turn", wav, "yes", 1.25, 3.0, channel=1, speaker="bo"))
    assert prepare(utterances, "--shards", "--split", "train")[0] == 0
    moved = out.rename(out.with_name("moved"))
    names = (moved / "train.list").read_text(encoding="utf-8").split()
    assert names == ["shards/train-000000.tar", "shards/train-000001.tar"]
    assert is_prepared(moved / "train.list")
    members = []
    for name in names:
        with tarfile.open(moved / name) as archive:
            members += archive.getnames()
    assert len(set(members)) == 24 and {"plain.wav", "plain.txt", "turn.flac"} < set(members)
    assert all(name.count(".") == 1 and "/" not in name and name[0] != "-" for name in members)
    assert all(len({n.split(".")[0] for n in members[i : i + 3]}) == 1 for i in range(0, 24, 3))
    read = everything(moved)
    assert list(read) != [utterance.key for utterance in utterances]
    for utterance in utterances:
        twin = read[utterance.key]
        np.testing.assert_array_equal(twin.clip.read(RATE), utterance.clip.read(RATE))
        assert (twin.txt, twin.speaker) == (utterance.txt, utterance.speaker)


@pytest.fixture
def tones(monkeypatch):
    model = ToneModel(["one two three left right up down go stop"])
    recognizer = Recognizer(model, DecodingOptions(method="ctc-greedy"))
    monkeypatch.setattr("harken.api.load", lambda *_, **__: recognizer)
    return model


def test_a_long_recording_is_cut_and_what_disagrees_is_listed(prepare, source, out, tones):
    rng = np.random.default_rng(0)
    said = [" ".join(rng.choice(["one", "two", "three", "left", "up"], 15)) for _ in range(30)]
    times = tones.record(source / "long.wav", [p for line in said for p in (line, 0.8)], channel=1)
    written = [*said[:12], "go stop down right " * 4, *said[13:]]
    long = Utterance("long", source / "long.wav", "\n".join(written), speaker="ann")
    assert prepare([long, spoken(source, 20)], "--align-with", "tones", "--split", "train")[0] == 0
    *pieces, short = read_manifest(out / "train.jsonl")
    assert short.key == "u20"
    for piece in pieces:
        inside = [
            line for line, t in zip(said, times, strict=True) if piece.start <= t[0] < piece.end
        ]
        assert piece.txt == " ".join(inside)
    assert sum(len(piece.txt.split()) for piece in pieces) >= 27 * 15
    assert all(p.duration <= 30 and (p.speaker, p.channel) == ("ann", 1) for p in pieces)
    (row,) = rows(out / "left-out.csv")
    assert row["reason"] == "not aligned"
    assert float(row["start"]) < times[12][0] < times[12][1] < float(row["end"])


def test_turns_are_in_time_order_and_a_brief_word_splits_no_phrase():
    def side(*words):
        timed = [Word(word, start, start + 0.2, 1) for word, start in words]
        text = join_texts(word for word, _ in words)
        return SimpleNamespace(segments=[SimpleNamespace(text=text, words=timed)])

    left = side(("how", 0), ("are", 0.5), ("you", 1), ("good", 5), ("bye", 9))
    right = side(("mm", 0.7), ("很", 3), ("好", 3.3))
    assert turns_of([left, right]) == [(0, "how are you"), (1, "mm 很好"), (0, "good bye")]


def test_split_channels_labels_each_side(cli, tmp_path, tones):
    wav, sides = tmp_path / "call.wav", []
    for script in [2, "go left", 2], ["one two", 4, "stop"]:
        tones.record(wav, script)
        sides.append(np.pad(Clip(wav).read(8000), (0, 8000))[:40000])
    write_audio(wav, sides, 8000)
    command = "transcribe", wav, "--model", "tones", "--split-channels"
    turns = ["channel 1: one two", "channel 0: go left", "channel 1: stop"]
    assert cli(*command) == (0, turns, [])
    status, lines, errors = cli(*command, tmp_path / "gone.wav", "--format", "json")
    objects = [(entry["channel"], entry["text"]) for entry in map(json.loads, lines)]
    assert (status, objects, len(errors)) == (1, [(0, "go left"), (1, "one two stop")], 1)


def test_audio_that_no_list_names_is_counted(source, out, caplog):
    write_manifest(source / "test.jsonl", [spoken(source, 0)])
    write_manifest(source / "recordings.jsonl", [spoken(source, 1)])
    shutil.copy(source / "0.wav", source / "0.mp3")
    preparation.prepare(source / ".." / source.name, out, preparation.Preparation())
    assert "audio that is in no list that was read: 1 (1.wav)" in caplog.text
