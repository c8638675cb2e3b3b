from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from media import json_lines, lay_out, values, write

from harken.corpora import read_corpus, read_split
from harken.corpora.splits import hold_out
from harken.errors import HarkenError
from harken.manifest import Utterance, read_manifest, write_manifest

GOOD = '{"key": "a", "wav": "audio/a.wav", "txt": "héllo"}'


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
        (
            '{"key": "b", "wav": "b", "txt": "", "end": 1e308}',
            "'end' must be a number from 0 up to",
        ),
        ("[1]", "it is not a JSON object"),
    ],
)
def test_a_broken_line_is_named(tmp_path, line, cause):
    with pytest.raises(HarkenError, match=f"data.list, line 2: {cause}"):
        read_manifest(write(tmp_path / "data.list", f"{GOOD}\n{line}\n"))


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16", "utf-16-le", "utf-16-be", "gb18030"])
def test_another_encoding_needs_the_option(tmp_path, encoding):
    path = write(tmp_path / "m.jsonl", GOOD, encoding)
    with pytest.raises(HarkenError, match=r"m\.jsonl: not UTF-8 text.*--encoding"):
        read_corpus(tmp_path)
    assert read_corpus(path, encoding)["all"][0].txt == "héllo"


def test_ascii_in_utf_16_does_not_pass_for_utf_8(tmp_path):
    with pytest.raises(HarkenError, match="--encoding"):
        read_corpus(write(tmp_path / "t.csv", "file,text\na.wav,hi\n", "utf-16-le"))


@pytest.mark.parametrize("encoding", ["klingon", "hex", ""])
def test_an_unknown_encoding_is_named(tmp_path, encoding):
    with pytest.raises(HarkenError, match=f"'{encoding}' is not a known encoding"):
        read_corpus(write(tmp_path / "m.jsonl", GOOD), encoding)


def test_a_folder_with_its_manifest_can_be_moved(tmp_path):
    inside, outside = tmp_path / "old/音 频/a.wav", tmp_path / "old/../b.wav"
    utterances = [Utterance("a", inside, "x", span=(512, 9)), Utterance("b", outside, "y")]
    write_manifest(write(tmp_path / "old/m.jsonl"), utterances)
    moved = read_manifest((tmp_path / "old").rename(tmp_path / "new") / "m.jsonl")
    assert values(moved, "wav span") == [(tmp_path / "new/音 频/a.wav", (512, 9)), (outside, None)]


def test_a_name_that_is_not_utf_8_is_refused_when_it_is_written(tmp_path):
    with pytest.raises(HarkenError, match=r"caf\\udce9\.wav': its name is not UTF-8"):
        write_manifest(tmp_path / "m.jsonl", [Utterance("a", tmp_path / "caf\udce9.wav", "x")])


@pytest.mark.parametrize("first", [[], [{"file": "a.wav", "text": "x"}]])
def test_a_field_that_has_two_spellings_is_refused_with_its_file(tmp_path, first):
    path = write(tmp_path / "m.jsonl", json_lines(*first, {"file": "a", "text": "x", "TEXT": "y"}))
    with pytest.raises(HarkenError, match=r"m\.jsonl, .*two columns are named 'text'"):
        read_corpus(path)


def test_backslashes_part_folders(tmp_path):
    path = write(tmp_path / "m", json_lines({"key": "a", "wav": ".\\audio\\a.wav", "txt": ""}))
    assert read_manifest(path)[0].wav == tmp_path / "audio/a.wav"


@given(st.text(), st.floats(0, 1e4), st.dictionaries(st.text(max_size=2), st.text()))
def test_a_manifest_gives_back_what_was_written(tmp_path_factory, text, start, extra):
    path = tmp_path_factory.getbasetemp() / "copy.jsonl"
    utterances = [Utterance(text, path.parent / "a", text, start, start + 1, 1, "s", extra=extra)]
    write_manifest(path, utterances)
    assert read_manifest(path) == utterances


def test_lists_are_matched_to_splits_by_name(tmp_path, caplog):
    names = ["Train.JSONL", "train_10k.jsonl", "valid.jsonl", "test-a.jsonl", "test-b.jsonl"]
    for name in [*names, "left_out.jsonl"]:
        write(tmp_path / name, json_lines({"key": name, "wav": "a.wav", "txt": ""}))
    assert {split: [u.key for u in found] for split, found in read_corpus(tmp_path).items()} == {
        "train": ["Train.JSONL"],
        "dev": ["valid.jsonl"],
        "test": ["test-a.jsonl", "test-b.jsonl"],
    }
    assert "not read: train_10k.jsonl;" in caplog.text


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "it has no audio, manifest, table or wav.scp"),
        ({"a.wav": ""}, "audio without transcripts"),
        ({"a.jsonl": GOOD, "b.jsonl": GOOD}, r"several lists \(a.jsonl, b.jsonl\)"),
        ({"a.wav": "", "list.csv": "x,y\n1,2"}, "without transcripts.*list.csv: no row names an"),
        ({"a.wav": "", "list.xls": ""}, "without transcripts.*save it as CSV"),
        ({"a.wav": "", "all.txt": "a.wav\tyes"}, "without transcripts.*all.txt: name it itself"),
        ({"list.xlsx": "text"}, "list.xlsx: not a whole XLSX file"),
        ({"train.jsonl": "{oops"}, "train.jsonl, line 1: Invalid JSON"),
        ({"train.jsonl.gz": GOOD}, "not a whole gzip file"),
        ({"wav.scp": ""}, "no file named text"),
    ],
)
def test_a_folder_that_cannot_be_read_says_why(tmp_path, files, cause):
    with pytest.raises(HarkenError, match=cause):
        read_corpus(lay_out(tmp_path, files))


def test_aishell_layout(tmp_path):
    transcripts = (
        "BAC009S0002W0122 而 对 楼市  成交 \nBAC009S0724W0121 广州 市\nBAC009S0002W0999 无\n"
    )
    lay_out(
        tmp_path / "data_aishell",
        {
            "transcript/aishell_transcript_v0.8.txt": transcripts,
            "wav/train/S0002/BAC009S0002W0122.wav": "",
            "wav/dev/S0724/BAC009S0724W0121.wav": "",
            "wav/dev/S0724/BAC009S0724W0500.wav": "",
        },
    )
    splits = read_corpus(tmp_path)
    assert values(splits["train"], "key txt speaker extra") == [
        ("BAC009S0002W0122", "而对楼市成交", "S0002", {}),
        ("BAC009S0002W0999", "无", None, {"unpaired": "no audio"}),
    ]
    assert values(splits["dev"], "txt extra") == [
        ("广州市", {}),
        ("", {"unpaired": "no transcript"}),
    ]
    assert [u.txt for u in read_split(tmp_path, "dev")] == ["广州市"]


def test_common_voice_layout(tmp_path):
    header = "client_id\tpath\tsentence\tup_votes\tage\n"
    rows = ['s1\ta.mp3\t"Well, he said\t2\t\n', 's1\tb.mp3\tno"\t2\tteens\n', "s2\tc.mp3\tx\t2\t\n"]
    tables = {"train": rows[:2], "test": rows[2:], "validated": rows, "other": rows[:1]}
    lay_out(tmp_path, {f"{name}.tsv": header + "".join(rows) for name, rows in tables.items()})
    lay_out(tmp_path, {"invalidated.tsv": header + rows[2], "clips/a.mp3": "", "clips/b.mp3": ""})
    splits = read_corpus(tmp_path)
    assert values(splits["train"], "key wav txt speaker extra") == [
        ("a", tmp_path / "clips/a.mp3", '"Well, he said', "s1", {"up_votes": "2"}),
        ("b", tmp_path / "clips/b.mp3", 'no"', "s1", {"up_votes": "2", "age": "teens"}),
    ]
    assert (list(splits), len(splits["test"])) == (["train", "test"], 1)


def test_nemo_layout(tmp_path):
    whole = {"audio_filepath": "audio/a.wav", "text": "all", "duration": 1.2, "lang": "en"}
    part = {"audio_filepath": "/x/b.wav", "text": "part", "offset": 1.1, "duration": 2.2}
    write(tmp_path / "train_manifest.json", json_lines(whole, part | {"speaker": 7}))
    write(tmp_path / "val_manifest.json", json_lines(part | {"offset": None}, part))
    splits = read_corpus(tmp_path)
    assert splits["train"] == [
        Utterance("a", tmp_path / "audio/a.wav", "all", extra={"lang": "en"}),
        Utterance("b-0001", Path("/x/b.wav"), "part", 1.1, 3.3, speaker="7"),
    ]
    assert values(splits["dev"], "start end") == [(None, 2.2), (1.1, 3.3)]


def test_an4_layout(tmp_path):
    write(tmp_path / "etc/an4_train.fileids", "an4_clstk/fash/an1-fash-b\r\n")
    write(tmp_path / "etc/an4_train.transcription", "<s> YES NO </s> (an1-fash-b)\r\n")
    wav = write(tmp_path / "wav/an4_clstk/fash/an1-fash-b.sph", "")
    expected = Utterance(key="an1-fash-b", wav=wav, txt="YES NO", speaker="fash")
    assert read_corpus(tmp_path) == {"train": [expected]}


def test_librispeech_subsets_are_kept_apart(tmp_path):
    write(tmp_path / "train-clean-5/19/198/19-198.trans.txt", "19-198-0000 ONE TWO\n")
    write(tmp_path / "test-clean/61/70/61-70.trans.txt", "61-70-0000 THREE\n")
    lay_out(tmp_path / "train-clean-5/19/198", {"19-198-0000.flac": "", "19-198-0001.flac": ""})
    assert read_corpus(tmp_path)["train"][1].extra == {"unpaired": "no transcript"}
    assert [(u.txt, u.speaker) for u in read_split(tmp_path, "train")] == [("ONE TWO", "19")]
    with pytest.raises(HarkenError, match="no dev split"):
        read_split(tmp_path, "dev")


def test_real_corpora_have_their_published_sizes(public_data):
    an4, librispeech = (read_corpus(public_data / name) for name in ("an4", "librispeech-sample"))
    assert {name: len(split) for name, split in an4.items()} == {"train": 948, "test": 130}
    assert sum(len(u.txt.split()) for u in an4["test"]) == 773
    assert len(librispeech["dev"]) == 40
    mandarin = read_corpus(public_data / "commonvoice-zh-sample")["dev"]
    assert len(mandarin) == 40
    assert all(u.wav.exists() for u in an4["train"] + an4["test"] + librispeech["dev"] + mandarin)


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


def test_transcripts_that_a_table_hides_are_named(tmp_path, caplog):
    read_corpus(lay_out(tmp_path, {"a.wav": "", "a.txt": "yes", "q.csv": "file,label\na.wav,good"}))
    assert "q.csv, not from files such as" in caplog.text


def test_nemo_counts_a_duration_from_a_start(tmp_path):
    line = {"audio_filepath": "a.wav", "text": "yes", "start": 1, "duration": 3}
    (found,) = read_corpus(write(tmp_path / "m.jsonl", json_lines(line)))["all"]
    assert (found.start, found.end) == (1, 4)
