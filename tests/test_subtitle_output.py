"""Subtitles, and the other forms in which `harken transcribe` gives segments."""

import io
import json
import re
from itertools import pairwise
from types import SimpleNamespace

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from media import write_audio
from tones import RATE, ToneModel, tone_recognizer

from harken.corpora.subtitles import read_subtitles
from harken.runtime.result import Segment
from harken.runtime.subtitles import cues_of, format_cues
from harken.runtime.words import Word
from harken.text.scripts import WORD


def said(text, seconds_each=0.3, start=0.0):
    timed = enumerate(WORD.findall(text))
    words = [
        Word(w, start + n * seconds_each, start + (n + 0.8) * seconds_each, 1) for n, w in timed
    ]
    return Segment(start, words[-1].end, text, words, True, [], (0, 0), [])


@pytest.fixture
def model(monkeypatch):
    model = ToneModel(["go left right stop"])

    def load(_, options):
        return tone_recognizer(model, **options.model_dump(exclude_unset=True) if options else {})

    monkeypatch.setattr("harken.api.load", load)
    return model


def test_both_formats_are_as_their_standards_say():
    cues = cues_of([said("hello there", start=3601.5)])
    assert format_cues(cues, "srt") == "1\n01:00:01,500 --> 01:00:02,500\nhello there\n\n"
    assert format_cues(cues, "vtt") == "WEBVTT\n\n01:00:01.500 --> 01:00:02.500\nhello there\n\n"
    assert (format_cues([], "srt"), format_cues([], "vtt")) == ("", "WEBVTT\n\n")


@given(st.lists(st.integers(1, 14), min_size=1, max_size=90), st.floats(0.1, 2))
def test_cues_hold_every_word_in_short_lines_and_never_overlap(sizes, seconds_each):
    segment = said(" ".join("x" * size for size in sizes), seconds_each)
    cues = cues_of([segment])
    assert " ".join(line for cue in cues for line in cue.lines) == segment.text
    assert all(len(cue.lines) <= 2 and max(map(len, cue.lines)) <= 42 for cue in cues)
    assert all(0 < cue.end - cue.start <= 7.001 for cue in cues)
    assert all(cue.end <= following.start for cue, following in pairwise(cues))
    assert cues[-1].end >= segment.end


def test_cues_break_at_punctuation():
    first, second = (
        "We waited for the train all through the night.",
        "It never came, so we walked home.",
    )
    cues = cues_of([said(f"{first} {second} Nobody minded.")])
    assert " ".join(cues[0].lines) == first


def test_chinese_lines_have_16_characters_and_start_with_no_punctuation():
    text = 4 * "今天天气很好\uff0c我们一起去公园散步吧\u3002"
    lines = [line for cue in cues_of([said(text, 0.2)]) for line in cue.lines]
    assert "".join(lines) == text
    assert all(len(line) <= 16 and line[0].isalpha() for line in lines)


@pytest.mark.parametrize("format", ["srt", "vtt"])
def test_text_that_looks_like_markup_stays_text(format, tmp_path):
    text, path = r"<i>a</i> &lt; b --> {\an8} c\Nd", tmp_path / f"a.{format}"
    path.write_text(format_cues(cues_of([said(text)]), format), encoding="utf-8")
    with av.open(
        path
    ) as container:  # FFmpeg turns markup that it obeys into braces and backslashes.
        (packet,) = (packet for packet in container.demux() if packet.size)
        (subtitle,) = packet.decode()
    shown = subtitle.ass.decode()
    assert not re.search(r"(?<!\\)\{\\|\\N", shown) and "<i>a</i>" in shown.replace("\u2060", "")
    (cue,) = read_subtitles(path, "utf-8")
    assert "<i>a</i> &lt; b -->" in cue.text.replace("\u2060", "")


def test_several_recordings_get_a_file_each_and_none_is_overwritten(cli, model, tmp_path):
    wavs, out = [tmp_path / "a.1.wav", tmp_path / "b.wav"], tmp_path / "subtitles"
    for wav in wavs:
        model.record(wav, [1, "go left", 3, "stop"])
    command = "transcribe", *wavs, "--format", "srt"
    assert "give --out FOLDER" in cli(*command)[2][0]
    assert "both be written" in cli(*command, tmp_path / "B.mp3", "--out", out)[2][0]
    assert cli(*command, "--out", out) == (0, [], [])
    cues = read_subtitles(out / "a.1.srt", "utf-8")
    assert [cue.text for cue in cues] == ["go left", "stop"]
    assert [cue.start for cue in cues] == pytest.approx([1, 4.24], abs=0.05)
    assert "already exists" in cli(*command, "--out", out)[2][0]


def test_each_side_of_a_call_is_a_voice(cli, model, tmp_path):
    sides = [model.play(script)[0][: 3 * RATE] for script in ([2, "go", 1], ["stop", 3])]
    wav = write_audio(tmp_path / "call.wav", np.array(sides), RATE)
    _, lines, _ = cli("transcribe", wav, "--split-channels", "--format", "vtt")
    assert [line for line in lines if "<v" in line] == ["<v channel 1>stop", "<v channel 0>go"]


def test_json_gives_the_n_best_texts_of_each_segment(cli, speech, tmp_path):
    wav = write_audio(tmp_path / "a.wav", speech[0][0], 16000)
    _, (line,), _ = cli("transcribe", wav, "--format", "json", "--n-best", 3, "--threads", 1)
    (segment,) = json.loads(line)["segments"]
    texts, scores = zip(*(each.values() for each in segment["alternatives"]), strict=True)
    assert texts[0] == segment["text"] and 1 < len(set(texts)) == len(texts) <= 3
    assert list(scores) == sorted(scores, reverse=True)


@pytest.mark.parametrize(
    ("format", "first", "last"),
    [("text", "go left\n", "stop"), ("srt", "1\n00:00:0", "2"), ("json", '{"file": "-"', '"stop"')],
)
def test_a_pipe_prints_each_segment_before_it_ends(
    cli, capsys, model, monkeypatch, format, first, last
):
    early = []

    def blocks(*_):
        yield model.play(["go left", 2])[0], RATE
        early.append(capsys.readouterr().out)
        yield model.play(["stop"])[0], RATE

    monkeypatch.setattr("harken.audio.read_pipe", blocks)
    monkeypatch.setattr("sys.stdin", SimpleNamespace(isatty=bool, buffer=io.BytesIO()))
    monkeypatch.setattr("signal.signal", lambda *_: None)
    status, lines, _ = cli("transcribe", "-", "--format", format)
    assert status == 0 and early[0].startswith(first) and last in lines[0]
