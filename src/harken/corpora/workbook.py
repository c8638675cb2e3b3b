"""The sheets of an Excel workbook."""

import datetime
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harken.corpora.sheets import NotAListError, Row, Sheet, cell_text, under_header
from harken.errors import HarkenError


def read_workbook(path: Path) -> list[Sheet]:
    """Every visible sheet that has a header."""
    from openpyxl import load_workbook  # It is slow to import, and few corpora need it.

    sheets = []
    try:
        with path.open("rb") as file, path.open("rb") as again, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # They are about styles and extensions.
            results = load_workbook(file, read_only=True, data_only=True)
            for shown, typed in zip(results, load_workbook(again, read_only=True), strict=True):
                if shown.sheet_state == "visible" and (
                    sheet := under_header(path, _rows(shown, typed))
                ):
                    sheets.append(sheet._replace(name=shown.title, decimal_mark="."))
    except HarkenError:
        raise
    except Exception as error:  # Damage surfaces from zip, XML and openpyxl, as many kinds.
        cause = getattr(error, "strerror", None) or "not a whole XLSX file, or one with a password"
        raise NotAListError(f"{path}: {cause}") from None
    return sheets


def _rows(shown: Any, typed: Any) -> Iterator[Row]:
    for sheet in (shown, typed):
        sheet.reset_dimensions()  # Some programs write a size that leaves rows out.
    rows = zip(shown.iter_rows(), typed.iter_rows(values_only=True), strict=True)
    for number, (cells, formulas) in enumerate(rows, start=1):
        texts = [_text(cell, formula) for cell, formula in zip(cells, formulas, strict=True)]
        yield f"sheet '{shown.title}', row {number}", texts


def _text(cell: Any, formula: object) -> str:
    value = cell.value
    if value is None:
        # Scripts store the text "=1+1" as a formula, but one that has never had a result.
        return cell_text(formula) if cell.data_type == "n" else ""
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    if not isinstance(value, datetime.timedelta):
        return cell_text(value)
    minutes, seconds = divmod(value.total_seconds(), 60)
    clock = f"{minutes // 60:02.0f}:{minutes % 60:02.0f}"
    if minutes and not seconds and "s" not in cell.number_format.lower():
        # Excel takes a typed 1:30 for an hour and a half, which is seldom what was meant.
        return f"{clock} (hours and minutes to Excel)"
    return f"{clock}:{seconds:06.3f}"
