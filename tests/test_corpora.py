from pathlib import Path

import pytest

from harken.corpora import read_corpus, read_split
from harken.corpora.splits import hold_out
from harken.errors import HarkenError
from harken.manifest import Utterance, read_manifest, write_manifest

GOOD = '{"key": "a", "wav": "audio/a.wav", "txt": "héllo"}'


def write(path, text, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path


def test_a_manifest_as_windows_saves_it(tmp_path):
    line = '{"Key": 7, "WAV": "b.wav", "txt": "a\u2028b", "Start": "1.5", "end": 2, "Scene": "car"}'
    first, second = read_manifest(write(tmp_path / "m", f"\ufeff{GOOD}\r\n\r\n{line}\r\n"))
    assert (first.wav, first.txt) == (tmp_path / "audio/a.wav", "héllo")
    assert (second.key, second.start, second.extra) == ("7", 1.5, {"Scene": "car"})
    write_manifest(tmp_path / "copy", [first, second])
    assert read_manifest(tmp_path / "copy") == [first, second]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"key": "b", "wav"', "Invalid JSON"),
        ('{"key": "b", "wav": "b.wav"}', "'txt' is missing"),
        ('{"key": "b", "wav": "b", "txt": "", "start": 2, "end": 1}', "'end' is not after 'start'"),
        ("[1]", "it is not a JSON object"),
    ],
)
def test_a_broken_line_is_named(tmp_path, line, cause):
    with pytest.raises(HarkenError, match=f"data.list, line 2: {cause}"):
        read_manifest(write(tmp_path / "data.list", f"{GOOD}\n{line}\n"))


def test_another_encoding_is_named(tmp_path):
    with pytest.raises(HarkenError, match="not UTF-8"):
        read_manifest(write(tmp_path / "m", GOOD, "latin-1"))


def test_an4_layout(tmp_path):
    write(tmp_path / "etc/an4_train.fileids", "an4_clstk/fash/an1-fash-b\r\n")
    write(tmp_path / "etc/an4_train.transcription", "<s> YES NO </s> (an1-fash-b)\r\n")
    wav = write(tmp_path / "wav/an4_clstk/fash/an1-fash-b.sph", "")
    expected = Utterance(key="an1-fash-b", wav=wav, txt="YES NO", speaker="fash")
    assert read_corpus(tmp_path) == {"train": [expected]}


def test_librispeech_subsets_are_kept_apart(tmp_path):
    write(tmp_path / "train-clean-5/19/198/19-198.trans.txt", "19-198-0000 ONE TWO\n")
    write(tmp_path / "test-clean/61/70/61-70.trans.txt", "61-70-0000 THREE\n")
    assert [(u.txt, u.speaker) for u in read_split(tmp_path, "train")] == [("ONE TWO", "19")]
    with pytest.raises(HarkenError, match="no dev split"):
        read_split(tmp_path, "dev")


def test_real_corpora_have_their_published_sizes(public_data):
    an4, librispeech = (read_corpus(public_data / name) for name in ("an4", "librispeech-sample"))
    assert {name: len(split) for name, split in an4.items()} == {"train": 948, "test": 130}
    assert sum(len(u.txt.split()) for u in an4["test"]) == 773
    assert len(librispeech["dev"]) == 40
    assert all(u.wav.exists() for u in an4["train"] + an4["test"] + librispeech["dev"])


@pytest.mark.parametrize("speakers", [1, 2, 24])
def test_holding_out_takes_whole_speakers_where_it_can(speakers):
    utterances = [
        Utterance(key=str(i), wav=Path(str(i)), txt="", speaker=str(i % speakers))
        for i in range(240)
    ]
    kept, held = hold_out(utterances)
    assert (len(kept), len(held)) == (220, 20)
    if speakers == 24:
        assert not {u.speaker for u in kept} & {u.speaker for u in held}
