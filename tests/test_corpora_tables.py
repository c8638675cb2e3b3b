import contextlib
import csv
import datetime
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from media import json_lines, lay_out, tone, values, write, write_audio
from openpyxl import Workbook

from harken.corpora import read_corpus
from harken.corpora.times import parse_time
from harken.errors import HarkenError
from harken.manifest import Utterance

TABLES = [
    'wav,txt,start,end,channel,speaker,Scene\n通 话/a.wav,"yes, sir",1.25,61.5,1,Ann,car\n',
    "\ufeffCalls, May;;\r\n;;\r\nFile Name;Transcript;Start (s);End (s);Side;Speaker ID;Scene;\r\n"
    ";;;\r\n通 话\\a.wav;yes, sir;1,250;61,500;Right;Ann;car;\r\n\r\nTotal;;9;1\r\n",
    "AUDIO_PATH\tSentence\tstart_ms\tendMs\tchannel\tspk\tScene\n"
    "通 话/a.wav\tyes, sir\t1,250\t61500\tB\tAnn\tcar",
    'sep=,\n"path", "text", "begin", "duration", "channel", "role", "Scene"\n'
    '通 话/A.WAV , "yes, sir", "00:00:01,250", 1:00.25, R, Ann, car\n',
    "文件名|文本|开始时间\uff08秒\uff09|结束时间|声道|说话人|Scene\n"
    "通 话/a|yes, sir|1.25s|61.5|右|Ann|car\n",
]


def read(tmp_path, text, name="list.csv"):
    return read_corpus(write(tmp_path / name, text))["all"]


@pytest.mark.parametrize("text", TABLES)
def test_a_table_however_it_is_saved(tmp_path, text):
    wav = write(tmp_path / "通 话/a.wav")
    expected = Utterance("a-0001", wav, "yes, sir", 1.25, 61.5, 1, "Ann", extra={"Scene": "car"})
    assert read(tmp_path, text, "List.CSV") == [expected]
    assert read_corpus(tmp_path) == {"all": [expected]}


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("a.wav,0,1,yes, sir", "line 2: it has more cells than the header"),
        ('a.wav,0,1,"yes\nb.wav,0,1,no', 'line 2: a cell opens with "'),
        ('a.wav,0,1,"yes\nb.wav,0,1,no"', 'line 2: a cell opens with "'),
        ('a.wav,"1,234",2000,yes', "line 2: '1,234' can be read in two ways"),
        ("\na.wav,soon,1,yes", "line 3: 'soon' is not a time"),
        ("a.wav,2,1,yes", "line 2: its end, 1 s, is not after its start"),
        ("a.wav,,1,yes", "line 2: it has an end but no start"),
        (",0,1,yes", "line 2: it names no audio file"),
    ],
)
def test_a_doubtful_row_is_named(tmp_path, rows, cause):
    with pytest.raises(HarkenError, match=f"list.csv, {cause}"):
        read(tmp_path, f"file,start,end,text\n{rows}\n")


def test_a_tsv_may_quote_or_not(tmp_path):
    bare = read(tmp_path, 'path\ttext\na.wav\t"Oh\nb.wav\tno" he said\n', "a.tsv")
    quoted = read(tmp_path, 'path\ttext\na.wav\t"""Oh\nno"""\n', "a.tsv")
    assert [u.txt for u in bare + quoted] == ['"Oh', 'no" he said', '"Oh\nno"']


def test_turns_without_ends_last_until_the_next(tmp_path):
    found = read(tmp_path, "file,start,text\na.wav,0:05,two\nb.wav,3,x\na.wav,0,one\n")
    assert values(found, "start end") == [(5, None), (3, None), (0, 5)]


@pytest.mark.parametrize(
    ("names", "channels"),
    [("0 1", [0, 1]), ("1 2", [0, 1]), ("1 1", [1, 1]), ("phone web", [None, None])],
)
def test_channels_count_from_zero_unless_the_audio_says_otherwise(tmp_path, names, channels):
    write_audio(tmp_path / "a.wav", [tone(8000), tone(8000)], 8000)
    text = "file,text,channel\n" + "".join(f"a.wav,x,{name}\n" for name in names.split())
    assert [u.channel for u in read(tmp_path, text)] == channels


def test_a_split_column(tmp_path):
    path = write(tmp_path / "t.csv", "id,file,text,Split\n1,a.wav,x,Validation\n2,b.wav,y,train\n")
    assert {k: values(v, "key") for k, v in read_corpus(path).items()} == {
        "train": [("2",)],
        "dev": [("1",)],
    }
    with pytest.raises(HarkenError, match="line 2: its split is 'holdout'"):
        read(tmp_path, "file,text,split\na.wav,x,holdout\n")


def test_hugging_face_layout(tmp_path):
    files = {
        "data/train/metadata.csv": "file_name,transcription\n1.wav,one\n",
        "data/test/metadata.jsonl": json_lines({"file_name": "1.wav", "text": "two", "age": 30}),
    }
    assert read_corpus(lay_out(tmp_path, files)) == {
        "train": [Utterance("train-1", tmp_path / "data/train/1.wav", "one")],
        "test": [Utterance("test-1", tmp_path / "data/test/1.wav", "two", extra={"age": "30"})],
    }


def test_ljspeech_layout(tmp_path):
    text = 'LJ001-0001|"In 1455,|"In fourteen fifty-five,\nLJ001-0002|modern."|modern."\n'
    lay_out(tmp_path, {"metadata.csv": text, "wavs/LJ001-0001.wav": "", "wavs/LJ001-0002.wav": ""})
    assert values(read_corpus(tmp_path)["all"], "key wav txt") == [
        ("LJ001-0001", tmp_path / "wavs/LJ001-0001.wav", '"In fourteen fifty-five,'),
        ("LJ001-0002", tmp_path / "wavs/LJ001-0002.wav", 'modern."'),
    ]
    with pytest.raises(HarkenError, match="no row names an audio column"):
        read(tmp_path, "a.wav|some words|speaker 1\n")


def test_a_workbook(tmp_path):
    book = Workbook()
    book.active.append(["Notes about the calls"])
    sheet = book.create_sheet("Test")
    for row in (
        ["Calls in May"],
        [],
        [None, "Audio", "Text", "Start", "End", "Speaker"],
        [None, "a.wav", 42, datetime.time(0, 0, 1, 500000), datetime.timedelta(minutes=2), 7.0],
        [],
        [None, "a.wav", "=1+1", 1.234, "00:02:05"],
    ):
        sheet.append(row)
    book.save(path := tmp_path / "calls.XLSX")
    assert values(read_corpus(path)["test"], "txt start end speaker") == [
        ("42", 1.5, 120, "7"),
        ("=1+1", 1.234, 125, None),
    ]
    sheet["E6"], sheet["E6"].number_format = datetime.time(2, 5), "h:mm"
    book.save(path)
    with pytest.raises(HarkenError, match=r"sheet 'Test', row 6: '02:05 \(hours and minutes"):
        read_corpus(path)


@pytest.mark.parametrize(
    ("text", "seconds"),
    {
        **{"83": 83, ".5": 0.5, "83,5": 83.5, "1.234": 1.234, "1e-3": 0.001, "1500 ms": 1.5},
        **{"1,234.5": 1234.5, "1.234,5": 1234.5, "1 234,5": 1234.5, "0,123": 0.123},
        **{"1:23.5": 83.5, "90:00": 5400, "1:02:03,040": 3723.04},
    }.items(),
)
def test_times(text, seconds):
    assert parse_time(text) == seconds


@pytest.mark.parametrize(
    "text", ["-1", "1:2:3:4", "1:61", "1:61:00", "nan", "1,2,3", "1 2", "9e99"]
)
def test_what_is_no_time(text):
    with pytest.raises(HarkenError, match="is not a time"):
        parse_time(text)


@given(st.timedeltas(datetime.timedelta(0), datetime.timedelta(hours=23)))
def test_clock_times_agree_with_the_standard_library(time):
    assert parse_time(str(time)) == pytest.approx(time.total_seconds(), abs=1e-6)


@given(st.text("0123456789:.,e-+ ms²٣"), st.booleans(), st.sampled_from([None, ".", ","]))
def test_any_time_is_read_or_refused_clearly(text, in_ms, mark):
    with contextlib.suppress(HarkenError):
        assert 0 <= parse_time(text, in_ms, mark) < 1e8


@given(st.lists(st.text('a ,;\t|"\n=语').map(str.strip), min_size=1), st.sampled_from(",;\t|"))
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, texts, delimiter):
    rows = [["text", "file"], *([text, "a.wav"] for text in texts)]
    csv.writer(buffer := io.StringIO(), delimiter=delimiter).writerows(rows)
    assert [u.txt for u in read(tmp_path_factory.getbasetemp(), buffer.getvalue())] == texts


@given(st.sampled_from(TABLES), st.integers(0, 200), st.integers(0, 9), st.text(',;\t|"\n\r1a'))
def test_any_table_is_read_or_refused_clearly(tmp_path_factory, text, place, cut, junk):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    with contextlib.suppress(HarkenError):
        read_corpus(write(path, text[:place] + junk + text[place + cut :]))
