import json
import random
from itertools import pairwise
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import LCSseq
from tones import ToneModel

from harken.cutting import align_recording, cut
from harken.cutting.anchors import find_anchors
from harken.errors import HarkenError
from harken.manifest import Utterance, read_manifest
from harken.text.normaliser import VERBATIM

VOCABULARY = "the one two three four five left right up down go stop yes no open close"
WORDS = VOCABULARY.split()
MODEL = ToneModel([VOCABULARY])


def sentences(count, words=WORDS):
    rng = random.Random(count)
    return [" ".join(rng.choices(words, k=rng.randint(8, 20))) for _ in range(count)]


def spaced(phrases, pause=0.64):
    return [part for phrase in phrases for part in (pause, phrase)] + [pause]


def middles(times):
    return [(end + start) / 2 for (_, end), (start, _) in pairwise(times)]


@pytest.fixture
def wav(tmp_path):
    return tmp_path / "talk.wav"


@given(*2 * [st.lists(st.integers(0, 3), max_size=16)])
def test_anchors_are_a_longest_common_subsequence(heard, written):
    anchors = find_anchors(heard, written, 1)
    assert len(anchors) == LCSseq.similarity(heard, written)
    assert all(heard[index] == written[place] for index, place in anchors)
    assert all(list(side) == sorted(set(side)) for side in zip(*anchors, strict=True))


@pytest.mark.parametrize("kind", ["char", "word", "bpe"])
@pytest.mark.parametrize("words", [WORDS, [*"今天气很好我们", "go", "stop"]])
def test_pieces_hold_all_the_text_and_meet_in_the_middle_of_pauses(kind, words, wav):
    phrases = sentences(30, words)
    model = ToneModel(phrases, kind)
    times = model.record(wav, spaced(phrases))
    pieces, left_out = cut(model, Utterance("talk", wav, " ".join(phrases)))
    assert not left_out
    assert len(pieces) > 2
    for piece in pieces:
        assert 10 <= piece.end - piece.start <= 30
        inside = [p for p, t in zip(phrases, times, strict=True) if piece.start < t[0] < piece.end]
        assert piece.txt == model.units.normaliser(" ".join(inside))
    assert [piece.end for piece in pieces[:-1]] == [piece.start for piece in pieces[1:]]
    for piece in pieces[1:]:
        assert min(abs(piece.start - middle) for middle in middles(times)) < 0.03


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda text: "", "disagree"),
        (lambda text: text + " up" * 300, "disagree"),
        (lambda text: text + " up", "disagree"),
        (lambda text: text.split(" ", 1)[1], "disagree"),
        (lambda text: " ".join(reversed(text.split())), "disagree"),
        (lambda text: "zürich " + text.split(" ", 1)[1], "cannot spell"),
    ],
)
def test_what_disagrees_is_left_out_and_nothing_wrong_is_kept(change, reason, wav):
    phrases = sentences(40)
    times = MODEL.record(wav, spaced(phrases))
    written = [*phrases[:20], change(phrases[20]), *phrases[21:]]
    pieces, (left_out,) = cut(MODEL, Utterance("talk", wav, " ".join(written)))
    assert reason in left_out.reason
    assert times[18][1] < left_out.start < times[20][0]
    assert times[20][1] < left_out.end < times[22][0]
    for piece in pieces:
        inside = [p for p, t in zip(phrases, times, strict=True) if piece.start < t[0] < piece.end]
        assert piece.txt == " ".join(inside)


def test_minutes_without_text_are_passed_over_in_short_windows(wav):
    phrases, model = sentences(150), ToneModel([VOCABULARY])
    times = model.record(wav, spaced(phrases))
    pieces, left_out = cut(model, Utterance("talk", wav, " ".join(phrases[:10] + phrases[-10:])))
    assert sum(piece.end - piece.start for piece in pieces) > 0.8 * 2 * times[9][1]
    assert not [
        piece for piece in pieces if piece.end > times[10][0] and piece.start < times[-11][1]
    ]
    assert left_out
    assert model.most_frames <= 120 * 25


def test_a_text_that_repeats_itself_is_still_aligned(wav):
    phrases = 100 * ["go up go down"]
    MODEL.record(wav, spaced(phrases))
    assert align_recording(MODEL, Utterance("talk", wav, " ".join(phrases))).agrees


def test_pieces_keep_the_channel_speaker_fields_and_offset(wav):
    phrases = sentences(30)
    times = MODEL.record(wav, spaced(phrases), channel=1)
    start, end = times[5][0] - 0.32, times[24][1] + 0.32
    whole = Utterance("k", wav, " ".join(phrases[5:25]), start, end, 1, "ann", 9.0, extra={"a": 1})
    pieces, _ = cut(MODEL, whole)
    assert (pieces[0].start, pieces[-1].end) == pytest.approx((start, end), abs=0.02)
    assert [piece.key for piece in pieces[:2]] == ["k-0000", "k-0001"]
    for piece in pieces:
        assert (piece.channel, piece.speaker, piece.duration) == (1, "ann", None)
        assert piece.extra == {"a": 1}


def test_long_silence_is_in_no_piece_and_unbroken_speech_is_not_cut(wav):
    phrases = ["go up", " ".join(sentences(25)), "stop"]
    times = MODEL.record(wav, spaced(phrases, 20))
    pieces, (left_out,) = cut(MODEL, Utterance("talk", wav, " ".join(phrases)))
    assert "no pause" in left_out.reason
    for piece, (start, end) in zip(pieces, times[::2], strict=True):
        assert (piece.start, piece.end) == pytest.approx((start - 1, end + 1), abs=0.05)


def test_among_equal_pauses_cuts_fall_where_lines_end(wav):
    phrases = sentences(42)
    MODEL.record(wav, spaced(phrases))
    lines = [" ".join(phrases[index : index + 7]) for index in range(0, 42, 7)]
    pieces, _ = cut(MODEL, Utterance("talk", wav, "\n".join(lines)))
    assert all(any(piece.txt.endswith(line) for line in lines) for piece in pieces)


def test_a_model_without_a_normaliser_aligns_prose_in_its_own_case(wav):
    model = ToneModel([VOCABULARY.upper()], normaliser=VERBATIM)
    model.record(wav, spaced(["GO UP TWO", "YES", "STOP", "NO"]))
    text = "Ann: Go up 2!\nBob: Yes.\nAnn: Stop\nBob: No"
    assert [piece.txt for piece in cut(model, Utterance("k", wav, text))[0]] == [
        "GO UP TWO YES STOP NO"
    ]


def test_audio_that_is_too_short_is_refused(wav):
    MODEL.record(wav, ["go"])
    with pytest.raises(HarkenError, match="too short"):
        cut(MODEL, Utterance("k", wav, "go", end=0.01))


@pytest.fixture
def align(cli, wav, monkeypatch):
    model = ToneModel([VOCABULARY])
    model.record(wav, [1, "go up", 2, "two", 1])
    monkeypatch.setattr("harken.api.load", lambda *_, **__: SimpleNamespace(backend=model))

    def call(*arguments):
        return cli("align", wav, *arguments, "--model", "tones")

    call.model = model
    return call


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (None, "Go up, 2."),
        ("a b.TXT", "\ufeffGo up,\r\n\r\n2.\r\n"),
        (
            "a.srt",
            "1\n00:00:01,000 --> 00:00:02,000\nGo up,\n\n2\n00:00:03,000 --> 00:00:04,000\n2.\n",
        ),
    ],
)
def test_align_prints_word_times(name, content, align, tmp_path):
    if name:
        (tmp_path / name).write_bytes(content.encode())
    lines = ["1.00\t1.04\tgo\t1.00", "1.12\t1.16\tup\t1.00", "3.24\t3.28\ttwo\t1.00"]
    assert align(tmp_path / name if name else content) == (0, lines, [])


def test_align_says_which_words_are_in_doubt(align):
    _, (line,), errors = align("go up three", "--format", "json")
    words = json.loads(line)["words"]
    assert [word["doubt"] for word in words] == [None, None, "text and audio disagree"]
    assert errors == ["1 of 3 words are in doubt"]
    _, (line,), _ = align("stop " * 500, "--format", "json")
    assert {word["start"] for word in json.loads(line)["words"]} == {None}


def test_align_writes_a_manifest_and_never_over_another(align, wav, tmp_path):
    out = tmp_path / "cut.jsonl"
    status, _, errors = align("go up zürich", "--out", out, "--speaker", "ann")
    assert status == 0
    assert "cannot spell a word: zürich" in errors[0]
    assert [(u.wav, u.txt, u.speaker) for u in read_manifest(out)] == [(wav, "go up", "ann")]
    assert "already exists" in align("go up two", "--out", out)[2][0]
    status, _, errors = align("stop", "--out", tmp_path / "none.jsonl")
    assert (status, (tmp_path / "none.jsonl").exists()) == (1, False)
    assert "nothing is left" in errors[-1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        *((name, "No such file") for name in ("my talk.txt", "texts/talk", "talk.srt", "talk.csv")),
        ("[noise]", "no words"),
        ("talk.wav", "give the audio first"),
    ],
)
def test_align_refuses_what_is_not_a_transcript(text, cause, align):
    status, _, (error,) = align(text)
    assert (status, cause in error) == (1, True)


def test_align_takes_a_side_by_name(align, wav):
    align.model.record(wav, [1, "go", 1], channel=1)
    assert align("go", "--channel", "right") == (0, ["1.00\t1.04\tgo\t1.00"], [])


def test_align_names_a_model_without_ctc(align):
    align.model.spec = align.model.spec.model_copy(update={"graphs": {}})
    assert align("go")[2] == ["harken: tones: the model has no CTC head, which alignment needs"]


def test_align_says_that_the_text_misses_speech(align):
    assert align("go up")[2] == ["the text misses some speech, first at 3.24 s"]
