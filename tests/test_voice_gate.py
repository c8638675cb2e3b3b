"""Voice activity detection, with the bundled model."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tones import ToneModel, decode_live, tone_recognizer

import harken
from harken.audio import resample
from harken.audio.activity import Detector
from harken.audio.voice import SpeechFinder
from harken.corpora import read_split
from harken.runtime.gate import Voice, VoiceGate
from harken.runtime.inventions import SpeechJudge
from harken.runtime.words import Word

RATE = 16000


def hiss(seconds, level=1e-3):
    return np.random.default_rng(0).normal(0, level, round(seconds * RATE)).astype("f4")


def clatter(seconds):
    """Noise whose level keeps changing, so that the detector has to listen to it."""
    return hiss(seconds, 0.1) * np.exp(-4 * (np.arange(seconds * RATE, dtype="f4") / 5000 % 1))


@pytest.fixture(scope="module")
def bundled():
    return harken.load(threads=1)


@pytest.fixture
def encoded(bundled, monkeypatch):
    """The seconds of each row that goes to the encoder."""
    seconds, run = [], bundled.backend.run

    def counting(graph, *inputs):
        seconds.extend(inputs[1] / RATE if graph == "encoder" else ())
        return run(graph, *inputs)

    monkeypatch.setattr(bundled.backend, "run", counting)
    return seconds


@pytest.fixture
def heard(monkeypatch):
    """One entry for each frame that the detector is asked about."""
    frames, listen = [], Detector.probability
    monkeypatch.setattr(Detector, "probability", lambda d, f: frames.append(1) or listen(d, f))
    return frames


@pytest.mark.parametrize("level", [0, 0.05])
def test_ten_minutes_of_silence_or_hiss_run_no_network(bundled, encoded, heard, level):
    result = bundled.transcribe(hiss(600, level), RATE)
    assert (result.segments, result.duration, encoded, heard) == ([], 600, [], [])


def test_changing_noise_gives_no_words(bundled, encoded):
    assert decode_live(bundled, clatter(60), rate=RATE).text == "" and sum(encoded) < 6


def test_most_of_steady_speech_is_not_listened_to(speech, heard):
    samples = np.concatenate([samples for samples, _ in speech])
    assert SpeechFinder().push(samples, RATE) and len(heard) < 0.6 * len(samples) / 512


@pytest.mark.parametrize("live", [False, True])
def test_the_same_words_3_s_apart_come_twice_and_silence_moves_their_times(bundled, speech, live):
    said = min((samples for samples, _ in speech), key=len)
    gap = hiss(3.2 - len(said) % 640 / RATE)

    def decode(*parts):
        samples = np.concatenate(parts)
        return (
            decode_live(bundled, samples, rate=RATE) if live else bundled.transcribe(samples, RATE)
        )

    first, second = decode(hiss(3), said, gap, said).segments
    assert second.start - first.start == pytest.approx((len(said) + len(gap)) / RATE, abs=0.2)
    assert second.end - second.start == pytest.approx(first.end - first.start, abs=0.3)
    alone, later = decode(said), decode(hiss(5), said)
    for edge in ("start", "end"):
        times = [getattr(result.segments[0], edge) for result in (alone, later)]
        assert times[1] - times[0] == pytest.approx(5, abs=0.2)


@pytest.mark.parametrize("gain", [1, 0.01])
def test_short_and_quiet_words_are_found_after_long_noise(public_data, gain):
    words = [u for u in read_split(public_data / "an4", "train") if " " not in u.txt][:8]
    finder = SpeechFinder()
    for word in words:
        finder.push(np.concatenate([gain * clatter(15), hiss(1, gain / 1000)]), RATE)
        assert finder.push(gain * word.clip.read(RATE), RATE)


@settings(max_examples=12)
@given(size=st.integers(100, 50_000), rate=st.sampled_from([8000, 16000]))
def test_the_gate_passes_the_same_audio_for_any_packet_size(bundled, speech, size, rate):
    said = speech[0][0]
    samples = resample(np.concatenate([hiss(4), said, hiss(4), said, hiss(4)]), RATE, rate)
    spec = bundled.backend.spec.encoder.model_copy(update={"sample_rate": rate})

    def passed(size):
        gate, mask = VoiceGate(spec, 1.0), np.zeros(len(samples), bool)
        passages = [
            p for i in range(0, len(samples), size) for p in gate.push(samples[i : i + size])
        ]
        for start, part, _ in passages + gate.end():
            np.testing.assert_array_equal(part, samples[start : start + len(part)])
            mask[start : start + len(part)] = True
        return np.flatnonzero(np.diff(mask)) / rate

    edges, seconds = passed(size), len(said) / RATE
    np.testing.assert_array_equal(edges, passed(len(samples)))
    speaking = np.array([4, 4 + seconds, 8 + seconds, 8 + 2 * seconds])
    margins = (edges - speaking) * [-1, 1, -1, 1]
    assert (margins > 0).all() and (margins < 2).all()


def words(*confidences):
    return [Word("no", 0, 1, confidence) for confidence in confidences]


@pytest.mark.parametrize(
    ("confidences", "voice", "kept"),
    [
        ([0.1], Voice(0.995, False), True),
        ([0.95], Voice(0.4, False), True),
        ([0.5], Voice(0.9, False), False),
        ([0.5], Voice(0.9, True), True),
        ([0.5], Voice(0.6, True), False),
        ([0.5, 0.5, 0.5], Voice(0.9, True), False),
        ([], Voice(0.9, True), False),
    ],
)
def test_a_doubtful_voice_needs_confident_words_or_a_talkers_pitch(confidences, voice, kept):
    assert SpeechJudge(whisper=False).is_speech(words(*confidences), voice) == kept


def test_a_caller_who_has_talked_keeps_a_word_that_both_doubt():
    judge, mumbled = SpeechJudge(whisper=False), (words(0.1), Voice(0.6, True))
    judge.remember(words(0.2, 0.9), Voice(1.0, True))  # As a sneeze might give.
    assert not judge.is_speech(*mumbled)
    judge.remember(words(0.9, 0.9), Voice(1.0, True))
    assert judge.is_speech(*mumbled) and not judge.is_speech(words(0.1), Voice(0.6, False))


@pytest.mark.parametrize("rate", [8000, 16000])
@pytest.mark.parametrize(("hertz", "talking"), [(90, True), (240, True), (450, False)])
def test_a_voice_at_the_very_end_is_heard_with_its_pitch(monkeypatch, rate, hertz, talking):
    monkeypatch.setattr(Detector, "probability", lambda _, frame: 0.9 * (frame.std() > 0.05))
    phases = 2 * np.pi * hertz * np.arange(rate // 8) / rate
    vowel = sum(np.sin(n * phases) / n for n in range(1, 6)) / 4
    gate = VoiceGate(ToneModel(["go"]).spec.encoder.model_copy(update={"sample_rate": rate}), 1)
    passages = gate.push(np.append(np.zeros(3 * rate), vowel).astype("f4")) + gate.end()
    assert passages[-1].start + len(passages[-1].samples) == 3 * rate + len(vowel)
    assert gate.voice(3, 4) == (pytest.approx(0.8, abs=0.15), talking)


def test_no_endpoint_comes_while_the_voice_goes_on(speech):
    model, said = (
        ToneModel(["go"]),
        resample(np.concatenate([s for s, _ in speech[:3]]), RATE, 8000),
    )
    go = model.play(["go"])[0]
    samples = np.concatenate([go, said[: len(said) // 320 * 320] / 20, go])  # It hears only tones.
    results = [decode_live(tone_recognizer(model, vad=vad), samples) for vad in (False, True)]
    assert [[s.text for s in r.segments] for r in results] == [["go", "go"], ["go go"]]


def test_a_detector_that_is_used_again_remembers_nothing_of_its_last_stream():
    frames = clatter(2)[: 60 * 512].reshape(-1, 512)
    used = Detector()
    silero = used._silero
    for frame in frames[::-1]:
        used.probability(frame)
    del used
    again, new = Detector(), type(silero)()
    assert again._silero is silero
    expected = [new.process_samples(frame.tolist()) for frame in frames]
    assert [again.probability(frame) for frame in frames] == expected


def test_small_packets_gather_for_the_gate_and_hold_up_no_chunk(bundled, speech, monkeypatch):
    pushes, push = [], VoiceGate.push
    monkeypatch.setattr(VoiceGate, "push", lambda g, s: pushes.append(len(s)) or push(g, s))
    stream, steps = bundled.open_stream(), 0
    samples = np.concatenate([samples for samples, _ in speech])[: 4 * RATE]
    for packet in samples.reshape(-1, 160):
        backlog, filling = stream.backlog, stream.next_chunk_end
        stream.accept(packet, RATE)
        if filling and stream.duration < filling:
            assert stream.backlog == pytest.approx(backlog + 0.01)
        elif filling and stream.duration > filling + 0.032:  # The detector's own frame.
            assert stream.ready
        steps += bundled.step([stream])
    assert steps >= 5 and len(pushes) < 100
