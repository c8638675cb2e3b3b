"""A second model for the final text."""

import pytest
from tones import RATE, ToneModel, decode_live, tone_recognizer

from harken import HarkenError
from harken.runtime.result import Alternative, Result, Segment
from harken.runtime.rewording import with_final_text
from harken.runtime.words import Word

FIRST = ToneModel(["go left stop"])
SECOND = ToneModel(["go left stop"])
# It hears the same tones, and spells them its own way.
SPELT = {"\u2581go": "\u2581Go", "\u2581left": "\u2581west,", "\u2581stop": "\u2581stop."}
SECOND.units = SECOND.units.model_construct(
    kind="word", symbols=tuple(SPELT.get(symbol, symbol) for symbol in FIRST.units.symbols)
)
SECOND.spec = SECOND.spec.model_copy(update={"decoding": {"method": "ctc-greedy"}})


def segment(text, times, span=(0, 9)):
    words = [Word(word, *pair, 1) for word, pair in zip(text.split(), times, strict=True)]
    return Segment(0, 9, text, words, True, [Alternative(text, 0)], span, [])


@pytest.mark.parametrize("max_segment_ms", [1000, 20_000])
def test_each_segment_gets_the_second_models_text_and_the_firsts_times(max_segment_ms):
    samples, _ = FIRST.play([1, *4 * ["go left stop go left stop", 0.2, "stop", 1.04]])
    alone = decode_live(tone_recognizer(FIRST, max_segment_ms=max_segment_ms), samples)
    both = decode_live(tone_recognizer(FIRST, SECOND, max_segment_ms=max_segment_ms), samples)
    assert both.text == " ".join(4 * ["Go west, stop. Go west, stop. stop."])
    assert [w.start for w in both.words] == [w.start for w in alone.words]


def test_partial_text_is_the_first_models_and_streams_share_the_seconds_batch(monkeypatch):
    rows, run = [], SECOND.run
    monkeypatch.setattr(SECOND, "run", lambda g, *a: rows.append((g, len(a[0]))) or run(g, *a))
    recognizer = tone_recognizer(FIRST, SECOND)
    streams = [recognizer.open_stream() for _ in range(3)]
    for script, text in (["go left", 0.5], "go left"), ([1.5], "Go west,"):
        for stream in streams:
            stream.accept(FIRST.play(script)[0], RATE)
        while recognizer.step(streams):
            pass
        assert [stream.result().text for stream in streams] == 3 * [text]
    assert [size for graph, size in rows if graph == "encoder"] == [3]


def test_words_that_differ_share_the_time_between_those_that_agree():
    draft = segment("up twenty five percent to day so", [(n, n + 0.5) for n in range(1, 8)])
    heard = segment("Up 25% to, um, day", 5 * [(0, 0)])
    words = with_final_text(draft, Result([heard], 9, True)).words
    times = [(1, 1.5), (2, 4.5), (5, 5.5), (5.5, 6), (6, 6.5)]
    assert [(word.start, word.end) for word in words] == times


def test_words_beyond_the_first_models_each_get_time_to_be_said():
    heard = segment("so we go on and on", 6 * [(0, 0)])
    words = with_final_text(segment("go", [(3, 3.5)]), Result([heard], 9, True)).words
    assert (words[0].start, words[2].start, words[-1].end) == (2.4, 3, 4.4)


def test_the_second_model_hears_the_same_for_any_packet_size():
    samples, _ = FIRST.play(20 * ["go left", 1.4])
    small, whole = (decode_live(tone_recognizer(FIRST, SECOND), samples, n) for n in (77, 10**6))
    assert small == whole and whole.text == " ".join(20 * ["Go west,"])


def test_a_second_model_that_is_not_loaded_is_not_ignored():
    with pytest.raises(HarkenError, match=r"harken\.load"):
        tone_recognizer(FIRST, final_model="openai/whisper-base")
