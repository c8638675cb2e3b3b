"""A model that needs no training: it hears each unit as a tone, so true times are known."""

import wave

import numpy as np

from harken.bundle import EncoderSpec, ModelSpec
from harken.runtime.options import DecodingOptions
from harken.runtime.recognizer import Recognizer
from harken.text.normaliser import TextNormaliser
from harken.text.units import Units, UnitsConfig

RATE, FRAME = 8000, 320
FIRST_BIN = 20


class ToneModel:
    """A unit is a frame of its own tone, then two of a tone that is heard as a blank."""

    def __init__(self, texts, kind="word", normaliser=None):
        normaliser = normaliser or TextNormaliser.for_corpus(texts)
        self.units = Units.learn(texts, UnitsConfig(kind=kind, size=50), normaliser)
        encoder = EncoderSpec(
            sample_rate=RATE,
            streams=True,
            window=FRAME,
            stride=FRAME,
            look_ahead=0,
            tail=2 * FRAME,
            caches=(),
        )
        self.spec = ModelSpec(
            encoder=encoder, graphs={"ctc": {}}, utterance_frames=500, decoding={"vad": False}
        )
        self.folder, self.most_frames = None, 0

    def prepare(self, graph):
        pass

    def run(self, graph, *inputs):
        if graph == "ctc":
            self.most_frames = max(self.most_frames, len(inputs[0]))
            return [np.where(inputs[0] > 0, 0, -15).astype("f4")]
        spectra = np.abs(np.fft.rfft(inputs[0].reshape(len(inputs[0]), -1, FRAME)))
        strengths = spectra[..., FIRST_BIN : FIRST_BIN + len(self.units)]
        heard = np.where(strengths.max(axis=-1) > 25, strengths.argmax(axis=-1), 0)
        return np.eye(len(self.units), dtype="f4")[heard], inputs[1] // FRAME

    def play(self, script):
        """`script` holds phrases, and pauses in seconds. Returns samples and phrases' times."""
        frames, times = [], []
        for part in script:
            start = len(frames) * FRAME / RATE
            if isinstance(part, str):
                frames += [tone for unit in self.units.encode(part) for tone in (unit, 0, 0)]
                times.append((start, len(frames) * FRAME / RATE))
            else:
                frames += [-1] * round(part * RATE / FRAME)
        tones = np.array(frames)[:, None]
        phases = 2 * np.pi * (tones + FIRST_BIN) * np.arange(FRAME) / FRAME
        audio = (8000 * np.sin(phases) * (tones >= 0)).ravel()
        audio += np.random.default_rng(0).normal(0, 20, len(audio))
        return (audio / 32768).astype("f4"), times

    def record(self, path, script, channel=None):
        audio, times = self.play(script)
        if channel is not None:
            audio = np.outer(audio, np.eye(2)[channel])
        with wave.open(str(path), "wb") as file:
            file.setparams((audio.ndim, 2, RATE, 0, "NONE", ""))
            file.writeframes((32768 * audio).astype("<i2").tobytes())
        return times


def tone_recognizer(model, final=None, **options):
    return Recognizer(model, DecodingOptions(**{"method": "ctc-greedy"} | options), final)


def decode_live(recognizer, samples, packet=4000, rate=RATE):
    stream = recognizer.open_stream()
    for start in [*range(0, len(samples), packet), None]:
        stream.end() if start is None else stream.accept(samples[start : start + packet], rate)
        while recognizer.step([stream]):
            pass
    return stream.result()
