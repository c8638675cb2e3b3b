"""Noise, rooms and telephone lines."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from media import tone, write_audio
from runs import tiny

from harken.audio import Clip
from harken.data.acoustics import reverberate, surround, telephone
from harken.data.augment import AugmentConfig
from harken.data.batch import Batch, Example
from harken.data.batching import BucketSampler
from harken.data.dataset import SpeechDataset
from harken.errors import HarkenError
from harken.model.speech_model import SpeechModel
from harken.training.noises import list_noises

RATE = 16000


def decibels(samples):
    return 10 * np.log10(np.mean(np.square(np.asarray(samples, float))))


def level_at(samples, hertz):
    return 20 * np.log10(np.abs(np.fft.rfft(samples))[hertz * len(samples) // RATE])


@given(st.floats(-10, 40), st.floats(1e-3, 1), st.integers(100, 900))
def test_noise_is_mixed_at_the_snr_asked_and_the_tail_stays_silent(snr, level, recorded):
    torch.manual_seed(0)
    speech = torch.randn(2, 1000) * (torch.arange(1000) < recorded)
    noise = level * torch.randn(2, 1000) * torch.tensor([[1], [0]])
    batch = Batch([], speech, None, None, None, None, torch.tensor([recorded] * 2), noise)
    mixed = surround(batch, AugmentConfig(noise_snr_db=(snr, snr)), RATE)
    assert decibels(speech[0]) - decibels(mixed[0] - speech[0]) == pytest.approx(snr, abs=0.01)
    assert torch.equal(mixed[1], speech[1]) and not mixed[:, recorded:].any()


def test_a_room_has_the_reverberation_time_asked_and_does_not_delay():
    torch.manual_seed(0)
    click = torch.zeros(1, RATE)
    click[0, 800] = 1
    response = reverberate(click, AugmentConfig(reverb_seconds=(0.5, 0.5)), RATE)[0].numpy()
    assert np.abs(response).argmax() == 800 and np.abs(response[:800]).max() < 1e-5
    assert np.square(response).sum() == pytest.approx(1, rel=1e-3)
    # 60 dB in 0.5 s is 24 dB in 0.2 s.
    assert decibels(response[1600:3200]) - decibels(response[4800:6400]) == pytest.approx(24, abs=1)


def test_a_telephone_line_passes_only_its_band():
    torch.manual_seed(0)
    chord = sum(tone(RATE, 1, hertz) for hertz in (10, 1000, 3000, 4200, 7000)) / 5
    heard = telephone(torch.from_numpy(chord)[None], RATE)[0].numpy()
    change = {
        hertz: level_at(heard, hertz) - level_at(chord, hertz)
        for hertz in (10, 1000, 3000, 4200, 7000)
    }
    assert abs(change[1000]) < 0.2 and abs(change[3000]) < 0.2
    assert change[10] < -20 and change[4200] < -50 and change[7000] < -50


def test_noise_comes_from_every_file_of_a_folder_for_its_share_of_rows(tmp_path, caplog):
    (tmp_path / "street").mkdir()
    write_audio(tmp_path / "street/long.WAV", tone(8000, 45, 500), 8000)
    write_audio(tmp_path / "short.wav", tone(RATE, 0.1, 2000), RATE)
    (tmp_path / "LICENSE.txt").write_text("free", encoding="utf-8")
    (tmp_path / "broken.wav").write_bytes(b"")
    noises = list_noises(tmp_path)
    assert [round(clip.seconds(), 1) for clip in noises] == [0.1, 15, 15, 15]
    assert "noise files left out: 1" in caplog.text
    example = Example("a", Clip(tmp_path / "short.wav"), 0.1, [3], -1)
    (plan,) = BucketSampler(1000).plan(200 * [example])
    spec = SpeechModel(tiny().model(), 9).encoder_spec()
    rows = SpeechDataset(spec, 1 << 24, noises, 0.6)[plan].batch.noise.numpy()
    noisy = [row for row in rows if row.any()]
    assert 100 < len(noisy) < 140 and min(decibels(row[-800:]) for row in noisy) > -10
    peaks = {round(np.abs(np.fft.rfft(row)).argmax() * RATE / len(row), -2) for row in noisy}
    assert peaks == {500, 2000}


def test_a_noise_folder_without_audio_is_refused(tmp_path):
    with pytest.raises(HarkenError, match="it has no audio"):
        list_noises(tmp_path)
    with pytest.raises(HarkenError, match="No such file"):
        list_noises(tmp_path / "gone")
