"""What another program writes is read back, and another program reads what is written.

HARKEN_FUZZ lengthens these too.
"""

import html
import json
import math
import shlex
from itertools import accumulate

import av
import openpyxl
import pytest
from arpa_reference import format_arpa, parse_arpa, sentence_scores
from fuzzing import CUT, RECORDING, fuzz
from hypothesis import given
from hypothesis import strategies as st
from media import json_lines, lay_out, values, write

from harken.corpora import read_corpus
from harken.corpora.subtitles import read_subtitles
from harken.lm.arpa_reader import read_arpa
from harken.lm.arpa_writer import write_arpa
from harken.lm.ngram import Ngram
from harken.lm.packing import write_packed
from harken.runtime.subtitles import Cue, format_cues
from harken.search.hotword_files import read_hotwords

WORDS = st.sampled_from(["yes", "NOTE", "42", "a&b", "x<y", "it's", '"so"', "\u8bed\u97f3", "1,5"])
TEXTS = st.lists(WORDS, min_size=1, max_size=3).map(" ".join)
MILLISECONDS = st.integers(1, 10**8)
TURNS = st.lists(st.tuples(TEXTS, MILLISECONDS, MILLISECONDS), min_size=1, max_size=4)


def check_turns(path, turns):
    found = read_corpus(path)["all"]
    assert [(u.txt, round(1000 * u.start), round(1000 * (u.end - u.start))) for u in found] == turns
    return found


@fuzz
@given(st.lists(st.tuples(st.text(), MILLISECONDS, MILLISECONDS), min_size=1), st.booleans())
def test_a_manifest_from_the_json_module(tmp_path, turns, escaped):
    lines = [
        {"key": "k", "wav": "a.wav", "txt": text, "start": start / 1e3, "end": (start + ms) / 1e3}
        for text, start, ms in turns
    ]
    text = "\r\n".join(json.dumps(line, ensure_ascii=escaped) for line in lines)
    check_turns(write(tmp_path / "m.jsonl", text), turns)


@fuzz
@given(TURNS)
def test_a_workbook_from_openpyxl(tmp_path, turns):
    book = openpyxl.Workbook()
    book.active.append(["Text", "Start (s)", "Duration (ms)", "File"])
    for text, start, ms in turns:
        book.active.append([text, start / 1000, ms, "a.wav"])
    book.save(tmp_path / "a.xlsx")
    check_turns(tmp_path / "a.xlsx", turns)


@fuzz
@given(TURNS, st.text("a '\"$|;\u8bed", max_size=5), st.integers(0, 10**5))
def test_a_kaldi_folder(tmp_path, turns, name, skipped):
    command = ["sox", f"a{name}.wav", "-t", "wav", "-", "remix", "2", "trim", str(skipped)]
    files = {
        "wav.scp": f"r {shlex.join(command)} |\n",
        "text": "".join(f"u{n} {text}\n" for n, (text, _, _) in enumerate(turns)),
        "segments": "".join(
            f"u{n} r {start / 1e3:.3f} {(start + ms) / 1e3:.3f}\n"
            for n, (_, start, ms) in enumerate(turns)
        ),
    }
    later = [(text, start + 1000 * skipped, ms) for text, start, ms in turns]
    found = check_turns(lay_out(tmp_path, files), later)
    assert set(values(found, "wav channel")) == {(tmp_path / f"a{name}.wav", 1)}


@fuzz
@given(TURNS, MILLISECONDS)
def test_lhotses_cuts(tmp_path, turns, offset):
    supervisions = [
        {"id": f"u{n}", "text": text, "start": (start - offset) / 1e3, "duration": ms / 1e3}
        for n, (text, start, ms) in enumerate(turns)
    ]
    cut = CUT | {"start": offset / 1e3, "recording": RECORDING, "supervisions": supervisions}
    check_turns(write(tmp_path / "cuts.jsonl", json_lines(cut)), turns)


def clock(ms, point):
    return f"{ms // 3600000:02}:{ms // 60000 % 60:02}:{ms // 1000 % 60:02}{point}{ms % 1000:03}"


@pytest.mark.parametrize("suffix", ["srt", "vtt"])
@fuzz
@given(data=st.data())
def test_subtitles_with_each_part_of_their_grammar(tmp_path, suffix, data):
    def one_of(*choices):
        return data.draw(st.sampled_from(choices))

    is_vtt = suffix == "vtt"
    blocks = [one_of("WEBVTT", "WEBVTT - a\nKind: captions", "WEBVTT\n\nSTYLE\n::cue {}")] * is_vtt
    expected = []
    for number, (first, start, ms) in enumerate(data.draw(TURNS), start=1):
        lines, voice = [first, *data.draw(st.lists(TEXTS, max_size=2))], None
        times = " --> ".join(clock(time, ",."[is_vtt]) for time in (start, start + ms))
        payload = "\n".join(map(html.escape, lines) if is_vtt else lines)
        payload = one_of(
            "{}", "<i>{}</i>", "<c.loud>{}</c>" if is_vtt else "<font a>{}</font>"
        ).format(payload)
        if is_vtt:
            blocks += one_of([], ["NOTE"], ["NOTE a\n7"])
            times = one_of("", f"{number}\n", "a name\n") + times + one_of("", " align:start")
            voice = one_of(None, "Ann Lee")
            blocks.append(f"{times}\n{f'<v.a {voice}>' if voice else ''}{payload}")
        else:
            blocks.append(f"{number}\n{times}{one_of('', ' X1:1 X2:2 Y1:3 Y2:4')}\n{payload}")
        expected.append((start, start + ms, " ".join(lines), voice))
    text = one_of("\n\n", "\n\n\n").join(blocks) + one_of("", "\n", "\n\n")
    path = write(tmp_path / f"a.{suffix}", text.replace("\n", one_of("\n", "\r\n", "\r")))
    cues = read_subtitles(path, "utf-8")
    assert [(round(1e3 * a), round(1e3 * b), *rest) for a, b, *rest in cues] == expected


@pytest.mark.parametrize("suffix", ["srt", "vtt"])
@fuzz
@given(TURNS, st.sampled_from(["-->", "<b>", "{a}", "&lt;", "7"]))
def test_ffmpeg_reads_the_subtitles_that_are_written(tmp_path, suffix, turns, last_line):
    starts = list(accumulate(start for _, start, _ in turns))
    expected = [
        (at, ms, [text, last_line]) for at, (text, _, ms) in zip(starts, turns, strict=True)
    ]
    cues = [Cue(start / 1e3, (start + ms) / 1e3, lines) for start, ms, lines in expected]
    path = write(tmp_path / f"a.{suffix}", format_cues(cues, suffix))
    with av.open(path) as container:
        packets = [(p.pts, p.duration, bytes(p).decode()) for p in container.demux() if p.size]
    shown = html.unescape if suffix == "vtt" else lambda text: text.replace("\u2060", "")
    assert [(start, ms, shown(text).split("\n")) for start, ms, text in packets] == expected
    own = [cue.text.replace("\u2060", "") for cue in read_subtitles(path, "utf-8")]
    assert own == [" ".join(lines) for _, _, lines in expected]


NGRAM_WORDS = ["a", "b", "1", "-2.5", "\\end\\", "%s", "\u8bed"]
GRAMS = st.lists(st.sampled_from(NGRAM_WORDS), min_size=2, max_size=4).map(tuple)


@fuzz
@given(st.dictionaries(GRAMS, st.tuples(st.integers(-400, -300), st.integers(-99, 40))))
def test_an_arpa_file_scores_alike_when_packed_and_when_written_again(tmp_path, grams):
    table = {(word,): (-3.0, -0.25) for word in ["<s>", "</s>", "<unk>", *NGRAM_WORDS]}
    table |= {gram: (p / 100, backoff / 100) for gram, (p, backoff) in grams.items()}
    table["a", "a", "a", "a", "a"] = -1.0, 0
    model = read_arpa(write(tmp_path / "m.arpa", format_arpa(table)))
    write_arpa(tmp_path / "again.arpa", model)
    write_packed(tmp_path / "m.lm", model)
    again = parse_arpa((tmp_path / "again.arpa").read_text(encoding="utf-8"))
    packed = Ngram.open(tmp_path / "m.lm")
    for sentence in [["new", "a"], *map(list, grams)]:
        expected = pytest.approx(sentence_scores(table, sentence), abs=1e-5 * math.log(10))
        assert sentence_scores(again, sentence) == expected
        assert packed.word_scores([sentence]) == expected


PHRASES = st.sampled_from(["Ann", "new york", "catch 22", "10:30 news", "C++", "\u5317\u4eac"])
SEPARATORS = st.sampled_from(["\t", " :", ": ", ", ", ";", " = ", "|"])


@fuzz
@given(st.lists(st.tuples(PHRASES, SEPARATORS, st.floats(-100, 100))), st.lists(PHRASES))
def test_hotwords_with_and_without_weights(tmp_path, weighted, bare):
    lines = [f"{phrase}{separator}{weight}" for phrase, separator, weight in weighted]
    path = write(tmp_path / "h.txt", "\ufeff" + "\r\n".join(["# names", "Bob", *lines, "", *bare]))
    expected = [("Bob", 1), *((p, weight) for p, _, weight in weighted), *((p, 1) for p in bare)]
    assert read_hotwords(path, 1000) == expected
