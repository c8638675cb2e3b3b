"""Kaldi's, Lhotse's and WeNet's layouts."""

import contextlib
import gzip
import io
import json
import tarfile
from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from media import json_lines, lay_out, tone, values, write, write_audio

from harken.corpora import read_corpus
from harken.corpora.commands import read_command
from harken.corpora.shards import read_shard, shard_lists
from harken.errors import HarkenError

# Each reads the file "a b": its start, end and channel.
COMMANDS = {
    "flac -c -d -s 'a b' |": (None, None, None),
    "/usr/bin/flac -cds --skip=0:01.5 --until=+0:02 a\\ b|": (1.5, 3.5, None),
    'sox "a b" -r 16000 -b16 -c 1 -t wav - 2>/dev/null |': (None, None, None),
    "sox -t wav 'a b' -t wav - remix 2 rate -v 16k |": (None, None, 1),
    "sox 'a b' -t wav - trim 1 2 |": (1, 3, None),
    "sox 'a b' --type=wav - trim 0:01 =2.5 channels 1 |": (1, 2.5, None),
    "flac -dc 'a b' | sox - -t wav - trim 1 2 remix 2 | sox - -t wav - trim 1 5 remix 1": (2, 3, 1),
    "sph2pipe -f wav -p -c 2 -t 1:2.5 'a b' |": (1, 2.5, 1),
    "ffmpeg -v error -i 'a b' -ar 16000 -ac 1 -f wav - |": (None, None, None),
    "ffmpeg -threads 1 -i 'a b' -map_channel 0.0.1 -f wav -threads 1 pipe:1 |": (None, None, 1),
    "ffmpeg -ss 1 -i 'a b' -to 2 -af 'pan=mono|c0=c1' -f wav - |": (1, 3, 1),
    "ffmpeg -i 'a b' -to 2 -ss 1 -ac 1 -af 'pan=1c|c0=FL,aresample=8000' -f wav - |": (1, 2, 0),
}


@pytest.mark.parametrize(("command", "expected"), COMMANDS.items())
def test_usual_commands_are_understood(command, expected):
    assert astuple(read_command(command))[:4] == ("a b", *expected)


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("sox a.wav -t wav - speed 0.9", "sox's effect 'speed 0.9'"),
        ("sox a.wav -t wav - rate 8k vol 2", "sox's effect 'vol 2'"),
        ("sox a.wav -t wav - remix 1 2", "sox's effect 'remix 1 2'"),
        ("sox a.wav -t wav - trim 800s", "sox's 'trim' with the time '800s'"),
        ("sox -v 0.5 a.wav -t wav -", "sox's option '-v'"),
        ("sox -t raw a.pcm -t wav -", "sox's input option '-t raw'"),
        ("sox a.wav b.wav -t wav -", "sox's output to 'b.wav'"),
        ("ffmpeg -i a.wav -af atempo=1.1 -f wav -", "ffmpeg's filter 'atempo=1.1'"),
        ("ffmpeg -i a.mkv -map 0:a:1 -f wav -", "ffmpeg's option '-map 0:a:1'"),
        ("flac -cds a.flac | wav-reverberate - -", "the program 'wav-reverberate'"),
        ("touch ran", "the program 'touch'"),
        ("flac -cds a.flac; touch ran", "the shell's ';'"),
        ('flac -cds "$(touch ran)"', r"the shell's '\$\('"),
    ],
)
def test_other_commands_are_refused_by_name(tmp_path, monkeypatch, command, named):
    monkeypatch.chdir(lay_out(tmp_path, {"wav.scp": f"a {command} |\n", "text": "a x\n"}))
    with pytest.raises(HarkenError, match=f"wav.scp, line 1: {named} is not supported"):
        read_corpus(tmp_path)
    assert not (tmp_path / "ran").exists()


@given(st.sampled_from(list(COMMANDS)), st.data())
def test_any_command_is_read_or_refused_clearly(command, data):
    words = command.split()
    place = data.draw(st.integers(0, len(words)))
    others = st.sampled_from([*" ".join(COMMANDS).split(), "''"])
    words[place : place + 1] = data.draw(st.lists(others, max_size=2))
    with contextlib.suppress(HarkenError):
        read_command(" ".join(words))


def test_kaldi_layout(tmp_path, caplog):
    wav = write_audio(write(tmp_path / "WAVE/c.wav"), [tone(8000), tone(8000)], 8000)
    train = {
        "wav.scp": "r1 sox WAVE/c.wav -t wav - trim 10 remix 1 |\r\nr2\tWAVE/c.wav\r\nr3 x.wav\r\n",
        "reco2file_and_channel": "r1 c A\nr2 c B\n",
        "segments": "u1 r1 0.5 2\nu2 r2 3 -1\nu3 r2 0 1\n",
        "text": "\ufeffu1 one two\n\nu2\t三\nu4 lost\n",
        "utt2spk": "u1 ann\nu2 u2\n",
        "spk2gender": "ann f\n",
    }
    for name in ("train", "train_sp"):
        lay_out(tmp_path / "data" / name, train)
    lay_out(tmp_path / "data/dev_clean", {"wav.scp": "a 1 a.wav\na 2.wav", "text": "a x\na y"})
    splits = read_corpus(tmp_path / "data")
    assert values(splits["train"], "key txt start end channel speaker extra") == [
        ("u1", "one two", 10.5, 12, 0, "ann", {"gender": "f"}),
        ("u2", "三", 3, None, 1, None, {}),
        ("u4", "lost", None, None, None, None, {"unpaired": "no audio"}),
        ("r3", "", None, None, None, None, {"unpaired": "no transcript"}),
        ("u3", "", 0, 1, 1, None, {"unpaired": "no transcript"}),
    ]
    assert splits["train"][0].wav == wav
    assert [(u.wav.name, u.txt) for u in splits["dev"]] == [("1 a.wav", "x"), ("2.wav", "y")]
    assert "not read: train_sp" in caplog.text


def test_an_input_rate_must_be_the_header_s(tmp_path):
    write_audio(tmp_path / "a.wav", tone(8000), 8000)
    lay_out(tmp_path, {"wav.scp": "a sox -r 8k a.wav -t wav - |", "text": "a x"})
    assert read_corpus(tmp_path)["all"][0].wav == tmp_path / "a.wav"
    write(tmp_path / "wav.scp", "a sox -r 16000 a.wav -t wav - |")
    with pytest.raises(HarkenError, match="'-r 16000' for audio at 8000 Hz is not supported"):
        read_corpus(tmp_path)


def recording(name, *sources, **others):
    sources = [dict(zip(("type", "channels", "source"), each, strict=True)) for each in sources]
    return {"id": name, "sources": sources, "sampling_rate": 8000, "duration": 9.0, **others}


def supervision(name, of, start, duration, channel, **others):
    times = {"start": start, "duration": duration}
    return {"id": name, "recording_id": of, "channel": channel, "text": name, **times, **others}


def test_lhotse_recordings_and_supervisions(tmp_path):
    recordings = [
        recording("stereo", ("file", [0, 1], "s.wav")),
        recording("apart", ("file", [0], "l.wav"), ("command", [1], "sph2pipe -c 2 -f wav c.sph")),
        recording("unused", ("file", [0], "u.wav")),
    ]
    supervisions = [
        supervision("a", "stereo", 1, 2, 1, speaker="ann", custom={"accent": "x"}),
        supervision("b", "stereo", 0, 9.0, [0, 1]),
        supervision("c", "apart", 0, 1, 0),
        supervision("d", "apart", 0, 1, 1),
    ]
    for kind, records in {"recordings": recordings, "supervisions": supervisions}.items():
        path = tmp_path / f"calls_{kind}_dev.jsonl.gz"
        path.write_bytes(gzip.compress(json_lines(*records).encode()))
        write(tmp_path / f"calls_{kind}_train.json", json.dumps(records[:1], indent=2))
    splits = read_corpus(tmp_path)
    assert [(u.txt, u.wav.name, u.start, u.end, u.channel) for u in splits["dev"]] == [
        ("a", "s.wav", 1, 3, 1),
        ("b", "s.wav", None, None, None),
        ("c", "l.wav", 0, 1, None),
        ("d", "c.sph", 0, 1, 1),
        ("", "u.wav", None, None, None),
    ]
    assert values(splits["train"], "speaker extra") == [("ann", {"accent": "x"})]
    assert read_corpus(path)["all"] == splits["dev"]


def test_lhotse_cuts(tmp_path):
    audio = recording("r", ("file", [0], "r.wav"))
    cut = {"id": "c", "duration": 2, "channel": 0, "recording": audio, "type": "MonoCut"}
    windows = [
        cut | {"start": 4, "supervisions": [supervision("a", "r", 1, 2, 0)]},
        cut | {"start": 6, "supervisions": [supervision("a", "r", -1, 2, 0)]},
    ]
    path = write(tmp_path / "cuts.jsonl", json_lines(*windows))
    assert values(read_corpus(path)["all"], "key start end") == [("a", 5, 7)]
    for change, cause in [
        ({"type": "MixedCut"}, "a MixedCut is not supported"),
        ({"recording": audio | {"transforms": [{"name": "Speed"}]}}, "the transform 'Speed'"),
        ({"recording": recording("r", ("url", [0], "s3://r"))}, "a source of type 'url'"),
    ]:
        with pytest.raises(HarkenError, match=f"cuts.jsonl, line 1: {cause}"):
            read_corpus(write(path, json_lines(windows[0] | change)))


def write_tar(path, members, mode="w"):
    with tarfile.open(write(path), mode) as tar:
        for name, data in members.items():
            (member := tarfile.TarInfo(name)).size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return path


def test_wenet_layouts(tmp_path):
    audio = write_audio(tmp_path / "a.wav", tone(8000), 8000).read_bytes()
    members = {"a.1.txt": "你好\n".encode(), "a.1.wav": audio, "b.wav": audio, "c.txt": b"lost"}
    members["a.1.json"] = b'{"speaker": "ann", "duration": 1, "scene": "car"}'
    tar = write_tar(tmp_path / "data/train/shards/shards_000000000.tar", members)
    shard_list = write(tmp_path / "data/train/data.list", f"shards/{tar.name}\r\n")
    raw = write(tmp_path / "data/dev/data.list", json_lines({"key": "d", "wav": "d", "txt": "x"}))
    splits = read_corpus(tmp_path / "data")
    assert values(splits["train"], "key txt speaker duration extra") == [
        ("a.1", "你好", "ann", 1, {"scene": "car"}),
        ("b", "", None, None, {"unpaired": "no transcript"}),
        ("c", "lost", None, None, {"unpaired": "no audio"}),
    ]
    np.testing.assert_allclose(splits["train"][0].clip.read(8000), tone(8000), atol=1e-4)
    assert values(splits["dev"], "key txt") == [("d", "x")]
    assert (shard_lists(shard_list), shard_lists(raw)) == ({"all": [tar]}, {})


def test_shards_that_cannot_be_read_in_place(tmp_path):
    members = {"a.txt": b"x", "a.wav": bytes(512), "b.txt": b"y"}
    with pytest.raises(HarkenError, match="decompress it"):
        read_shard(write_tar(tmp_path / "a.tar.gz", members, "w:gz"))
    with pytest.raises(HarkenError, match="download it"):
        read_corpus(write(tmp_path / "data.list", "s3://bucket/a.tar\n"))
    whole = write_tar(tar := tmp_path / "a.tar", members).read_bytes()
    for size in (0, 513, 1700, 2048, 2100):
        tar.write_bytes(whole[:size])
        with pytest.raises(HarkenError, match=r"a\.tar: not a whole tar file"):
            read_shard(tar)
