"""Audio in, text out, with a model that has been fitted to ten utterances."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import harken
from harken.runtime.encoding import Context, EncoderInput, encode

METHODS = ["ctc-greedy", "ctc-beam", "rescore", "attention", "rnnt-greedy", "rnnt-beam"]
RATE = 16000


def drain(recognizer, streams):
    while recognizer.step(streams):
        pass


def stream_in_packets(recognizer, samples, size):
    stream = recognizer.open_stream()
    for start in range(0, len(samples), size):
        stream.accept(samples[start : start + size], RATE)
        drain(recognizer, [stream])
    stream.end()
    drain(recognizer, [stream])
    return stream.result()


@pytest.mark.parametrize("chunk_ms", [0, 640])
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("form", ["run", "fp32", "int8"])
def test_ten_utterances_are_fitted_to_zero_errors(models, utterances, form, method, chunk_ms):
    recognizer = harken.load(models[form], method=method, chunk_ms=chunk_ms, threads=1)
    results = recognizer.transcribe_many(utterance.clip for utterance in utterances)
    assert [result.text for result in results] == [utterance.txt for utterance in utterances]


def test_an_exported_8_khz_40_bin_model_gives_pytorchs_result_with_no_options(models, speech):
    pytorch, fp32, int8 = (harken.load(models[form]) for form in ("run", "fp32", "int8"))
    for samples, text in speech:
        expected, found = (r.transcribe(samples, RATE).tokens for r in (pytorch, fp32))
        np.testing.assert_allclose(found, expected, atol=1e-3)
        assert int8.transcribe((samples, RATE)).text == text


@pytest.mark.parametrize("size", [1, 159, 16001])
def test_packet_size_changes_nothing(models, speech, size):
    recognizer = harken.load(models["int8"], chunk_ms=640, threads=1)
    samples, text = speech[0]
    result = stream_in_packets(recognizer, samples, size)
    assert result.text == text
    assert result == recognizer.transcribe(samples, RATE)


def test_partial_text_comes_before_the_end(models, speech):
    recognizer, (samples, text) = harken.load(models["int8"], chunk_ms=320), speech[0]
    stream = recognizer.open_stream()
    assert not recognizer.step([stream])
    stream.accept((samples * 32767).astype(np.int16), RATE)
    drain(recognizer, [stream])
    partial = stream.result()
    assert partial.text and text.startswith(partial.text) and not partial.final
    stream.end()
    drain(recognizer, [stream])
    assert (stream.result().text, stream.result().final) == (text, True)
    with pytest.raises(harken.HarkenError, match="has ended"):
        stream.accept(samples, RATE)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("chunk_ms", [0, 320])
@pytest.mark.parametrize("form", ["fp32", "int8"])
def test_a_longer_louder_older_neighbour_changes_nothing(models, speech, form, chunk_ms, method):
    recognizer = harken.load(models[form], chunk_ms=chunk_ms, method=method, threads=1)
    samples = min((samples for samples, _ in speech), key=len)
    neighbour, stream = recognizer.open_stream(), recognizer.open_stream()
    neighbour.accept(8 * max((samples for samples, _ in speech), key=len), RATE)
    recognizer.step([neighbour])
    stream.accept(samples, RATE)
    stream.end()
    neighbour.end()
    drain(recognizer, [neighbour, stream])
    alone = recognizer.transcribe(samples, RATE)
    np.testing.assert_allclose(stream.result().tokens, alone.tokens, atol=1e-4)


@pytest.mark.parametrize("junk", [np.nan, 1e4])
def test_junk_after_the_samples_never_reaches_the_int8_frames(models, speech, junk):
    backend = harken.load(models["int8"], threads=1).backend
    spec, samples = backend.spec.encoder, speech[0][0][:9000]
    source = EncoderInput(spec)
    source.append(samples)
    (alone,) = encode(backend, [source], Context(1000, 0))
    padded = np.concatenate([samples, np.full(5000, junk, np.float32)])[None]
    caches = [np.zeros((1, c.heads, c.frames or 0, c.width), np.float32) for c in spec.caches]
    integers = map(np.array, ([9000], 1000, 0, [-1], [0]))
    frames, lengths, *_ = backend.run("encoder", padded, *integers, *caches)
    np.testing.assert_allclose(frames[0, : lengths[0]], alone, atol=1e-4)


@pytest.mark.parametrize(("chunk", "left"), [(1, 5), (4, 0), (4, 20), (16, 1000)])
def test_the_runtimes_caches_give_the_masked_frames(models, speech, chunk, left):
    backend = harken.load(models["fp32"], threads=1).backend
    spec, samples = backend.spec.encoder, speech[0][0]
    source, pieces = EncoderInput(spec), []
    source.append(samples)
    while source.frames:
        pieces += encode(backend, [source], Context(chunk, left))
    caches = [np.zeros((1, c.heads, c.frames or 0, c.width), np.float32) for c in spec.caches]
    integers = map(np.array, ([len(samples)], chunk, left, [-1], [0]))
    masked = harken.load(models["run"]).backend.run("encoder", samples[None], *integers, *caches)
    np.testing.assert_allclose(np.concatenate(pieces), masked[0][0], atol=1e-3)


def test_the_last_word_is_kept_wherever_the_chunk_ends(models, speech):
    recognizer = harken.load(models["int8"], chunk_ms=480, threads=1)
    spec, remainders = recognizer.backend.spec.encoder, set()
    for (samples, text), cut in itertools.product(speech, (0, 400, 800, 1200)):
        assert recognizer.transcribe(samples[cut:], RATE).text.split()[-1] == text.split()[-1]
        remainders.add(spec.frames_in((len(samples) - cut) // 2 + spec.tail) % 6)
    assert remainders == set(range(6))


@given(st.integers(2640, 30_000), st.sampled_from([0, 80, 400, 640]))
def test_every_sample_and_the_tail_reach_the_encoder(models, size, chunk_ms):
    recognizer = harken.load(models["int8"], chunk_ms=chunk_ms, method="ctc-greedy", vad=False)
    stream, spec = recognizer.open_stream(), recognizer.backend.spec.encoder
    stream.accept(np.zeros(size), spec.sample_rate)
    drain(recognizer, [stream])
    stream.end()
    (piece,) = stream.active_pieces()
    drain(recognizer, [stream])
    assert 0 <= size + spec.tail - spec.samples_for(piece.input.seen) < spec.stride


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("chunk_ms", [0, 640])
def test_short_input_gives_empty_text(models, speech, method, chunk_ms):
    recognizer = harken.load(models["int8"], method=method, chunk_ms=chunk_ms)
    samples, text = speech[0]
    for size in (0, 1, 399, 1359):
        result = stream_in_packets(recognizer, samples[8000 : 8000 + size], 500)
        assert (result.text, result.words, result.final) == ("", [], True)
    assert recognizer.transcribe(samples, RATE).text == text


@pytest.mark.parametrize("chunk_ms", [0, 640])
def test_a_long_stream_holds_bounded_state(models, speech, chunk_ms):
    recognizer = harken.load(models["int8"], chunk_ms=chunk_ms, threads=1)
    stream, longest = recognizer.open_stream(), recognizer.backend.spec.utterance_frames
    for samples, _ in 12 * speech:
        stream.accept(samples, RATE)
        drain(recognizer, [stream])
        assert stream.backlog <= 10
        for piece in stream.active_pieces():
            assert piece.transcript.segment_frames <= 4 * (longest + 4)
            assert all(cache.shape[1] <= 64 for cache in piece.input.caches)
    starts = [word.start for word in stream.result().words]
    assert starts == sorted(starts)
    assert starts[-1] > stream.result().duration - 10 > 150


def test_options_that_make_no_sense_are_named(models):
    with pytest.raises(harken.HarkenError, match="unknown key 'chunk'"):
        harken.load(models["int8"], chunk=640)
    with pytest.raises(harken.HarkenError, match="sample rate of 16 Hz"):
        harken.load(models["int8"]).transcribe(np.zeros(10), 16)
    with pytest.raises(harken.HarkenError, match="recognizer that opened it"):
        harken.load(models["int8"]).step([harken.load(models["int8"]).open_stream()])
