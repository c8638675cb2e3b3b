"""Endpoints, pieces and long streams, with a model that hears tones, so true times are known."""

import gc
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tones import RATE, ToneModel, decode_live, tone_recognizer

from harken import HarkenError
from harken.audio import Clip, resample
from harken.bundle import CacheSpec
from harken.runtime.encoding import Context, EncoderInput, encode
from harken.runtime.inventions import without_loops
from harken.search.base import Token
from harken.text.normaliser import TextNormaliser

MODEL = ToneModel(["go left right stop"])


@pytest.mark.parametrize("kind", ["char", "word", "bpe"])
def test_segments_are_joined_as_their_scripts_are(kind):
    model = ToneModel(["今天天气 very good 打开"], kind, TextNormaliser(language="zh"))
    script = [part for phrase in ["今天", "天气", "very", "good", "打开"] for part in (phrase, 2)]
    result = decode_live(tone_recognizer(model), model.play(script)[0])
    assert (result.text, len(result.segments)) == ("今天天气 very good 打开", 5)
    assert [word.word for word in result.words] == [*"今天天气", "very", "good", *"打开"]


@pytest.mark.parametrize("chunk_ms", [0, 160, 640, 5000])
@pytest.mark.parametrize(("endpoint_ms", "texts"), [(400, 3), (1000, 2), (2000, 1)])
def test_a_pause_of_the_given_length_ends_a_segment(chunk_ms, endpoint_ms, texts):
    samples, times = MODEL.play([1, "go", 0.6, "left", 1.2, "stop", 0.2])
    recognizer = tone_recognizer(MODEL, chunk_ms=chunk_ms, endpoint_ms=endpoint_ms)
    result = recognizer.transcribe(samples, RATE)
    expected = [["go left stop"], ["go left", "stop"], ["go", "left", "stop"]][texts - 1]
    assert [segment.text for segment in result.segments] == expected
    assert [word.start for word in result.words] == pytest.approx([t for t, _ in times], abs=0.05)


def test_a_segment_is_final_at_its_endpoint_and_is_taken_once():
    recognizer = tone_recognizer(MODEL, chunk_ms=80)
    stream, (samples, _) = recognizer.open_stream(), MODEL.play(["go left", 1.2, "stop", 0.2])
    stream.accept(samples, RATE)
    while recognizer.step([stream]):
        pass
    assert [(s.text, s.final) for s in stream.result().segments] == [
        ("go left", True),
        ("stop", False),
    ]
    assert [segment.text for segment in stream.take_segments()] == ["go left"]
    assert (stream.take_segments(), stream.result().text) == ([], "stop")


@given(st.integers(50, 30_000), st.sampled_from([0, 200, 640]), st.integers(0, 100))
def test_packet_size_changes_no_segment(size, chunk_ms, seed):
    pauses = np.random.default_rng(seed).exponential(0.5, 8)
    samples, _ = MODEL.play([part for pause in pauses for part in ("go left", pause)])
    recognizer = tone_recognizer(MODEL, chunk_ms=chunk_ms, endpoint_ms=600, max_segment_ms=2000)
    result = decode_live(recognizer, samples, size)
    assert result == recognizer.transcribe(samples, RATE)
    assert all(s.span[1] - s.span[0] <= 2.4 and s.end - s.start <= 2 for s in result.segments)
    assert result.text == " ".join(8 * ["go left"])


@pytest.mark.parametrize("chunk_ms", [0, 640])
def test_twenty_minutes_without_a_pause_lose_no_word(chunk_ms):
    samples = np.tile(MODEL.play(["go left right stop"])[0], 2500)
    result = tone_recognizer(MODEL, chunk_ms=chunk_ms).transcribe(samples, RATE)
    assert result.duration == 1200 and result.text == " ".join(2500 * ["go left right stop"])
    assert max(segment.end - segment.start for segment in result.segments) <= 30


def test_the_pieces_of_one_recording_share_a_batch(monkeypatch):
    rows, run = [], MODEL.run

    def counting(graph, *inputs):
        rows.extend([len(inputs[0])] * (graph == "encoder"))
        return run(graph, *inputs)

    monkeypatch.setattr(MODEL, "run", counting)
    seconds, samples = [], MODEL.play(100 * ["go left", 0.76])[0]
    recognizer = tone_recognizer(MODEL, max_segment_ms=4000)
    (result,) = recognizer.transcribe_many([(samples, RATE)], on_decoded=seconds.append)
    assert len(result.words) == 200 and max(rows) >= 4
    assert seconds == sorted(seconds) and seconds[0] < seconds[-1] == 100


@pytest.mark.parametrize("rate", [8000, 22050, 48000])
def test_times_rise_across_segments_at_any_rate(rate):
    samples, times = MODEL.play([5, *10 * ["go", 3]])
    result = decode_live(tone_recognizer(MODEL), resample(samples, RATE, rate), rate=rate)
    assert [s.start for s in result.segments] == pytest.approx([t for t, _ in times], abs=0.05)


def held_after(rounds, work):
    """The bytes that more rounds of work leave allocated, after a first few."""
    tracemalloc.start()
    sizes = []
    for count in (3, rounds):
        for _ in range(count):
            work()
        gc.collect()
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    return sizes[1] - sizes[0]


@pytest.mark.parametrize(("script", "vad"), [(20 * ["go left", 2.76], False), ([60], True)])
def test_memory_is_flat_over_an_hour_of_speech_or_silence(script, vad):
    recognizer, samples = tone_recognizer(MODEL, chunk_ms=5000, vad=vad), MODEL.play(script)[0]
    stream, words = recognizer.open_stream(), np.zeros(1)

    def minute():
        stream.accept(samples, RATE)
        while recognizer.step([stream]):
            words[0] += sum(len(segment.words) for segment in stream.take_segments())

    assert held_after(57, minute) < 50_000
    assert stream.duration == 3600 and words[0] >= (0 if vad else 2396)


def test_a_thousand_dropped_streams_leave_nothing():
    recognizer, samples = tone_recognizer(MODEL), MODEL.play(["go left", 0.5])[0]

    def drop():
        stream = recognizer.open_stream()
        stream.accept(samples, RATE)
        assert recognizer.step([stream])

    assert held_after(1000, drop) < 20_000


def test_a_waiting_stream_keeps_no_part_of_its_batch_alive():
    model = ToneModel(["go"])
    encoder = model.spec.encoder.model_copy(update={"caches": (CacheSpec(heads=1, width=2),)})
    model.spec, run = model.spec.model_copy(update={"encoder": encoder}), model.run
    model.run = lambda *inputs: [*run(*inputs), np.ones((2, 1, 4, 2), "f4")]
    inputs = [EncoderInput(encoder), EncoderInput(encoder)]
    for source in inputs:
        source.append(np.zeros(RATE, "f4"))
    encode(model, inputs, Context(4, 4))
    assert all(source.caches[0].base is None for source in inputs)


def test_only_repeats_that_are_faster_than_speech_are_loops():
    def units(said, frames_each):
        tokens = [Token(unit, frames_each * n, 1) for n, unit in enumerate(said)]
        return [token.unit for token in without_loops(tokens, 0.02)]

    looping = [3, 4, *40 * [5, 6, 7], 8, *30 * [9]]
    assert units(looping, 1) == [3, 4, 5, 6, 7, 8, 9]
    assert units(looping, 10) == looping
    assert units(5 * [5, 6], 1) == 5 * [5, 6]


def test_a_piece_on_which_whisper_loops_is_tried_again_in_halves(monkeypatch):
    model = ToneModel(["go left right stop"])
    encoder = model.spec.encoder.model_copy(update={"streams": False, "pads": True, "tail": 0})
    model.spec, run = model.spec.model_copy(update={"encoder": encoder}), model.run
    looping = np.eye(len(model.units), dtype="f4")[60 * model.units.encode("go left")]

    def loops_if_long(graph, *inputs):
        if graph == "encoder" and inputs[1].max() > 5 * RATE:
            return looping[None], inputs[1] // 320
        return run(graph, *inputs)

    monkeypatch.setattr(model, "run", loops_if_long)
    samples, times = model.play(["go left", 3, "right", 3, "stop"])
    result = tone_recognizer(model, endpoint_ms=60_000).transcribe(samples, RATE)
    assert result.text == "go left right stop"
    assert result.words[-1].start == pytest.approx(times[-1][0], abs=0.05)


def test_a_streams_own_hotwords_are_refused_at_once_by_a_greedy_search():
    with pytest.raises(HarkenError, match="hotwords"):
        tone_recognizer(MODEL).open_stream(hotwords=["left"])


def test_a_damaged_source_among_long_ones_is_reported_in_its_place(tmp_path):
    long = MODEL.play(60 * ["go", 1])[0], RATE
    sources = [long, Clip(tmp_path / "gone.wav"), (np.zeros((2, 99)), RATE), long]
    first, gone, shaped, last = tone_recognizer(MODEL).transcribe_many(sources)
    assert first == last and "gone.wav" in str(gone) and "(2, 99)" in str(shaped)
