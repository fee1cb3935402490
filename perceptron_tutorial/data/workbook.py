"""An Excel workbook's sheet, whose rows then go the way of a CSV file's."""

import io
import zipfile
from typing import Any

from python_calamine import CalamineError, CellError, SheetVisibleEnum, load_workbook

from perceptron_tutorial.data.grid import to_table
from perceptron_tutorial.data.header import Row
from perceptron_tutorial.data.table import Layout, Table, check_size, quoted


def read_workbook(data: bytes, source: str, layout: Layout) -> Table:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            check_size(source, size=sum(member.file_size for member in archive.infolist()))
        sheet = _sheet(load_workbook(io.BytesIO(data)), source, layout.sheet)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(
            f"{source} is not a workbook that can be read ({error}). "
            "If it is a zip archive of other files, unpack it."
        ) from None
    check_size(source, rows=sheet.total_height + 1, columns=sheet.total_width + 1)
    rows = (
        Row(number, [_cell(value, layout.decimal or ".") for value in values])
        for number, values in enumerate(sheet.to_python(False, preserve_errors=True), 1)
    )
    return to_table(rows, source, layout, unit="row")


def _sheet(workbook: Any, source: str, chosen: str | None) -> Any:
    if chosen:
        names = [name for name in workbook.sheet_names if name.casefold() == chosen.casefold()]
    else:
        names = [s.name for s in workbook.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    sheets = (workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names)
    filled = (sheet for sheet in sheets if sheet.height)
    if (first := next(filled, None)) and not next(filled, None):
        return first
    if not (first or chosen):
        raise ValueError(f"{source} is empty.")
    raise ValueError(
        f"{source} has the sheets {', '.join(map(quoted, workbook.sheet_names))}: "
        "name the one that holds the data with --sheet."
    )


def _cell(value: Any, decimal: str) -> str:
    """A number is spelled with the decimal mark by which it will be read."""
    if isinstance(value, float):
        return repr(value).removesuffix(".0").replace(".", decimal)
    return value.value if isinstance(value, CellError) else str(value)
