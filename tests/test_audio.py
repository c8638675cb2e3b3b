import io
import os
import struct
from pathlib import Path

import av
import numpy as np
import pytest
import soxr
from hypothesis import given
from hypothesis import strategies as st
from media import tone, write_audio

from harken.audio import Clip, Resampler, as_samples, read_pipe
from harken.errors import HarkenError

FORMATS = [
    ("wav", "pcm_u8", 8000),
    ("wav", "pcm_mulaw", 8000),
    ("wav", "pcm_alaw", 8000),
    ("wav", "pcm_s16le", 16000),
    ("wav", "pcm_f64le", 11025),
    ("wav", "pcm_s24le", 44100),
    ("wav", "pcm_s32le", 48000),
    ("wav", "pcm_f32le", 22050),
    ("flac", "flac", 32000),
    ("mp3", "libmp3lame", 44100),
    ("m4a", "aac", 48000),
    ("webm", "libopus", 48000),
    ("opus", "libopus", 48000),
]


@pytest.mark.parametrize(("suffix", "codec", "rate"), FORMATS)
def test_every_format_gives_the_same_sound(tmp_path, suffix, codec, rate):
    samples = Clip(write_audio(tmp_path / f"a.{suffix}", tone(rate), rate, codec)).read(16000)
    assert np.abs(samples[2000:14000] - tone(16000)[2000:14000]).mean() < 0.02


@pytest.mark.parametrize(("suffix", "codec", "rate"), FORMATS)
@pytest.mark.parametrize("start", [0.2, 2.3])
def test_a_clip_is_that_part_of_the_whole(tmp_path, suffix, codec, rate, start):
    # Slow enough to allow for WebM's times, which are whole milliseconds.
    sweep = 0.5 * np.sin(2 * np.pi * 12 * (np.arange(4 * rate) / rate) ** 2)
    path = write_audio(tmp_path / f"a.{suffix}", sweep, rate, codec)
    part, first = Clip(path, start, start + 1).read(16000), round(start * 16000)
    assert abs(len(part) - 16000) <= 1
    whole = Clip(path).read(16000)
    assert np.abs(part[100:15000] - whole[first + 100 : first + 15000]).mean() < 0.1
    assert Clip(path, start, start + 1).seconds() == pytest.approx(1)


def test_channels_are_mixed_or_chosen(tmp_path):
    path = write_audio(tmp_path / "a.wav", [np.zeros(8000), tone(8000)], 8000)
    np.testing.assert_allclose(Clip(path).read(8000), tone(8000) / 2, atol=1e-4)
    np.testing.assert_allclose(Clip(path, channel=1).read(8000), tone(8000), atol=1e-4)
    with pytest.raises(HarkenError, match="no channel 2"):
        Clip(path, channel=2).read(8000)


def test_all_channels_are_decoded_at_once(tmp_path):
    sides = np.stack([tone(8000, 2), tone(8000, 2, hertz=200)])
    clip = Clip(write_audio(tmp_path / "a.flac", sides, 8000, "flac"), 0.75, 1.5, channel=1)
    assert clip.info() == (8000, 2, 0.75)
    decoded = np.concatenate([block for block, _ in clip.channel_blocks(pytest.fail)])
    np.testing.assert_allclose(decoded, sides.T[6000:12000], atol=1e-4)


@pytest.mark.parametrize(("tag", "dtype", "scale"), [(1, "<i2", 2**15), (3, "<f4", 1)])
def test_extensible_wav_with_speech_on_the_right_only(tmp_path, tag, dtype, scale):
    data = (np.stack([np.zeros(8000), tone(8000)], axis=1) * scale).astype(dtype)
    bits, frame = 8 * data.itemsize, 2 * data.itemsize
    form = struct.pack("<HHIIHHHHIH", 0xFFFE, 2, 8000, 8000 * frame, frame, bits, 22, bits, 3, tag)
    form += bytes.fromhex("000000001000800000aa00389b71")
    body = b"WAVEfmt " + struct.pack("<I", 40) + form + b"data" + struct.pack("<I", data.nbytes)
    path = tmp_path / "a.wav"
    path.write_bytes(b"RIFF" + struct.pack("<I", len(body) + data.nbytes) + body + data.tobytes())
    np.testing.assert_allclose(Clip(path).read(8000), tone(8000) / 2, atol=1e-4)


def test_a_title_that_is_not_utf8_does_no_harm(tmp_path):
    plain = write_audio(tmp_path / "a.wav", tone(8000), 8000).read_bytes()
    title = "\u4f1a\u8bae".encode("gb18030")
    tags = b"LIST" + struct.pack("<I", 16) + b"INFOINAM" + struct.pack("<I", 4) + title
    (tmp_path / "a.wav").write_bytes(plain[:36] + tags + plain[36:])
    np.testing.assert_allclose(Clip(tmp_path / "a.wav").read(8000), tone(8000), atol=1e-4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("suffix", "codec"), [("mp3", "mp3"), ("wav", "pcm_f32le")])
def test_a_pipe_is_decoded_without_a_warning(tmp_path, suffix, codec):
    with write_audio(tmp_path / f"a.{suffix}", tone(16000), 16000, codec).open("rb") as pipe:
        assert sum(len(block) for block, _ in read_pipe(pipe)) == pytest.approx(16000, abs=1200)


@pytest.mark.parametrize(("suffix", "codec", "rate"), FORMATS)
def test_a_span_of_a_file_is_decoded_as_a_file(tmp_path, suffix, codec, rate):
    path = write_audio(tmp_path / f"a.{suffix}", tone(rate, 2), rate, codec)
    data = path.read_bytes()
    (tmp_path / "packed").write_bytes(b"before" + data + data)
    for times in [(0, None), (1, 1.5)]:
        packed = Clip(tmp_path / "packed", *times, span=(6, len(data)))
        np.testing.assert_array_equal(packed.read(16000), Clip(path, *times).read(16000))


def test_a_clip_past_the_end_is_refused(tmp_path):
    with pytest.raises(HarkenError, match=r"a\.wav: the audio ends before 5 s"):
        Clip(write_audio(tmp_path / "a.wav", tone(8000), 8000), 5, 6).read(8000)


def test_a_playlist_opens_no_other_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_audio(tmp_path / "other.wav", tone(8000), 8000)
    (tmp_path / "list.wav").write_text("ffconcat version 1.0\nfile other.wav\n", encoding="utf-8")
    with pytest.raises(HarkenError, match="cannot be decoded"):
        Clip(tmp_path / "list.wav").read(8000)


@given(st.lists(st.integers(0, 4000), max_size=6), st.sampled_from([8000, 22050, 48000]))
def test_resampling_in_pieces_equals_resampling_whole(cuts, rate):
    samples = np.random.default_rng(0).normal(0, 0.1, 4000).astype(np.float32)
    resampler = Resampler(16000)
    pieces = [resampler.push(piece, rate) for piece in np.split(samples, sorted(cuts))]
    joined = np.concatenate([*pieces, resampler.flush()])
    np.testing.assert_allclose(joined, soxr.resample(samples, rate, 16000), atol=1e-6)


def test_integer_samples_are_scaled():
    assert as_samples(np.array([-32768, 16384], np.int16)).tolist() == [-1, 0.5]
    assert as_samples(np.array([0, 192], np.uint8)).tolist() == [-1, 0.5]


@pytest.mark.parametrize("samples", [[np.nan], [12000.0], [1, 2], np.zeros((2, 999)), "text"])
def test_samples_that_would_be_misread_are_refused(samples):
    with pytest.raises(HarkenError):
        as_samples(samples)


@pytest.mark.parametrize(("suffix", "codec"), [("mp3", "libmp3lame"), ("flac", "flac")])
def test_damage_costs_only_the_damaged_part(tmp_path, suffix, codec, caplog):
    noise = np.random.default_rng(0).normal(0, 0.1, 10 * 16000)
    path = write_audio(tmp_path / f"a.{suffix}", noise, 16000, codec)
    data = path.read_bytes()
    cut = len(data) * 9 // 10
    path.write_bytes(data[:cut] + (data if suffix == "mp3" else b""))
    assert len(Clip(path).read(16000)) / 16000 == pytest.approx(
        19 if suffix == "mp3" else 9, abs=0.5
    )
    assert "part of it is damaged" in caplog.text


def write_tracks(path, tracks, default=0, picture=False):
    """Each track maps seconds to the samples that start then, at 8 kHz."""
    with av.open(str(path), "w") as container:
        streams = [container.add_stream("pcm_f32le", 8000, layout="mono") for _ in tracks]
        streams[default].disposition = av.stream.Disposition.default
        if picture:
            video = container.add_stream("mpeg4", 1, width=16, height=16)
            container.mux(video.encode(av.VideoFrame(16, 16, "yuv420p")) + video.encode(None))
        for stream, track in zip(streams, tracks, strict=True):
            for start, samples in track.items():
                for place, piece in enumerate(samples.reshape(-1, 1, 400)):
                    frame = av.AudioFrame.from_ndarray(piece, "flt", "mono")
                    frame.sample_rate, frame.pts = 8000, round(8000 * start) + 400 * place
                    container.mux(stream.encode(frame))
    return path


@pytest.mark.parametrize(
    ("starts", "picture", "heard_at"),
    [
        ([0, 7], False, [0, 7]),
        ([2, 3], True, [2, 3]),
        ([2, 3], False, [0, 1]),
        ([0, 1.1], False, [0, 1]),
        ([0, 5000], False, [0, 1]),
    ],
    ids=["a gap", "late in a video", "late alone", "jitter", "a clock that was set"],
)
def test_sound_is_at_the_time_at_which_a_player_plays_it(tmp_path, starts, picture, heard_at):
    sounds = tone(8000), tone(8000, hertz=211)
    path = write_tracks(tmp_path / "a.mkv", [dict(zip(starts, sounds, strict=True))], 0, picture)
    expected = np.zeros(8000 * (heard_at[-1] + 1), "f4")
    for second, sound in zip(heard_at, sounds, strict=True):
        expected[8000 * second :][:8000] = sound
    np.testing.assert_array_equal(Clip(path).read(8000), expected)
    for start in range(1, heard_at[-1] + 1) if starts == heard_at else ():
        part = Clip(path, start - 0.25, start + 0.5).read(8000)
        np.testing.assert_array_equal(part, expected[8000 * start - 2000 :][:6000])


def test_of_several_tracks_the_default_one_is_heard(tmp_path):
    path = write_tracks(tmp_path / "a.mkv", [{0: tone(8000, hertz=211)}, {0: tone(8000)}], 1)
    np.testing.assert_array_equal(Clip(path).read(8000), tone(8000))


def test_audio_that_ffmpeg_opens_but_cannot_give_is_refused(tmp_path):
    data = write_audio(tmp_path / "a.wav", tone(8000), 8000).read_bytes()
    (tmp_path / "a.wav").write_bytes(data[:20] + b"ww" + data[22:])
    with pytest.raises(HarkenError, match=r"a\.wav: FFmpeg has no decoder"):
        Clip(tmp_path / "a.wav").info()
    (tmp_path / "a.wav").write_bytes(data[:22] + bytes([33]) + data[23:])
    with pytest.raises(HarkenError, match=r"a\.wav: it has 33 channels"):
        list(Clip(tmp_path / "a.wav").channel_blocks(pytest.fail))
    with pytest.raises(HarkenError, match=r"b\.wav: its samples are 64-bit integers"):
        Clip(write_audio(tmp_path / "b.wav", tone(8000), 8000, "pcm_s64le")).read(8000)


@pytest.mark.skipif(not Path("/dev/fd").is_dir(), reason="this system does not name pipes so")
def test_a_pipe_that_is_named_as_a_file_is_refused():
    reading, writing = os.pipe()
    with os.fdopen(reading), os.fdopen(writing, "w"), pytest.raises(HarkenError, match="a pipe"):
        Clip(Path(f"/dev/fd/{reading}")).read(8000)


def test_a_piped_wav_needs_no_lengths_in_its_header(tmp_path):
    data = write_audio(tmp_path / "a.wav", [tone(8000), tone(8000)], 8000).read_bytes()
    size = data.index(b"data") + 4
    pipe = io.BufferedReader(
        io.BytesIO(b"RIFF" + bytes(4) + data[8:size] + bytes(4) + data[size + 4 :])
    )
    blocks, rates = zip(*read_pipe(pipe), strict=True)
    assert set(rates) == {8000}
    np.testing.assert_allclose(np.concatenate(blocks), tone(8000), atol=1e-4)
