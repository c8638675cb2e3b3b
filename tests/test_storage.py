"""Outputs that were cut short, and manifests from data frames."""

import json
import math

import pytest

from harken.errors import HarkenError
from harken.manifest import read_manifest
from harken.storage import atomically, require_unused


def test_what_a_killed_command_left_in_an_empty_folder_is_named(tmp_path):
    with atomically(tmp_path) as partial:
        partial.mkdir()
        with pytest.raises(HarkenError, match=f"{partial.name}: a command did not finish it"):
            require_unused(tmp_path)
        (partial / "a").touch()
    with pytest.raises(HarkenError, match="is not empty"):
        require_unused(tmp_path)


def test_an_empty_cell_is_no_transcript_and_no_speaker(tmp_path):
    path, line = tmp_path / "m.jsonl", {"key": 1, "wav": "a.wav", "txt": 4.5, "speaker": math.nan}
    path.write_text(json.dumps(line), encoding="utf-8")
    assert [(u.key, u.txt, u.speaker) for u in read_manifest(path)] == [("1", "4.5", None)]
    path.write_text(json.dumps(line | {"txt": math.nan}), encoding="utf-8")
    with pytest.raises(HarkenError, match="line 1: 'txt' is missing"):
        read_manifest(path)
