"""Every finding, in two tables for a spreadsheet."""

import csv
from collections.abc import Sequence
from pathlib import Path

from harken.audit import Finding
from harken.pages import visible

LEFT_OUT_FILE, WARNINGS_FILE = "left-out.csv", "warnings.csv"
COLUMNS = ("split", "key", "reason", "detail", "wav", "start", "end", "channel", "speaker", "txt")
FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")
# Excel's cells hold 32,767.
CELL_CHARACTERS = 2000


def write_findings(folder: Path, findings: Sequence[Finding]) -> None:
    for name, left_out in (LEFT_OUT_FILE, True), (WARNINGS_FILE, False):
        # Without a byte order mark, Excel misreads UTF-8.
        with (folder / name).open("w", encoding="utf-8-sig", newline="") as file:
            writer = csv.writer(file, quoting=csv.QUOTE_ALL)
            writer.writerow(COLUMNS)
            writer.writerows(_row(finding) for finding in findings if finding.left_out == left_out)


def _row(finding: Finding) -> list[str]:
    split, u, kind, detail, _ = finding
    values = split, u.key, kind, detail, u.wav, u.start, u.end, u.channel, u.speaker, u.txt
    cells = ["" if value is None else visible(str(value), CELL_CHARACTERS) for value in values]
    return ["'" + cell if cell.lstrip().startswith(FORMULA_STARTS) else cell for cell in cells]
