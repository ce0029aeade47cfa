"""Questions as a spreadsheet for a colleague, and the answers from it. It shows no label, so as not to bias them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ise_dspy.data.cells import label_key, text_in
from ise_dspy.data.formats import read_file
from ise_dspy.data.rows import LABELS, Label
from ise_dspy.data.tables import Line, quoted
from ise_dspy.data.writing import encoded
from ise_dspy.deliberators.records import fingerprint
from ise_dspy.errors import InputError
from ise_dspy.files import check_writable, write_whole
from ise_dspy.labelling.entries import Entry, comparable
from ise_dspy.labelling.table import LabelTable

SUFFIXES = (".csv", ".tsv", ".xlsx")
END_CHARACTERS = 12_000  # If a text is too long for a cell, this much of each end is shown.
SKIPPED = ("?", "-", "skip")


def check_sheet(path: Path, table: LabelTable, act_label: str | None) -> None:
    """Refuse a sheet that could not be written, or that would replace someone's work."""
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"A sheet is a .csv, .tsv or .xlsx file, and {path} is not. Rename it.")
    check_writable(path)
    if path.exists() and path.stat().st_size:
        try:
            answers = read_answers(path, table, act_label)
        except InputError as error:
            problem = f"{path} exists, and is no sheet of these events"
            raise InputError(f"{problem}. Choose another name. ({error})") from None
        if not all(entry.answered for entry in answers):
            raise InputError(f"{path} holds answers that are not merged yet. Add --answers {path}, or rename it.")


def write_sheet(path: Path, table: LabelTable, entries: Sequence[Entry]) -> None:
    write_whole(path, encoded(path, [sheet_row(table, entry) for entry in entries], style=_style), private=True)


def sheet_row(table: LabelTable, entry: Entry, label: Label | None = None) -> dict[str, str | None]:
    context = {name: _shown(text) for name, text in table.context(entry).items()}
    return {"id": entry.id, "scenario": _shown(entry.scenario), "label": label, **context}


def read_answers(path: Path, table: LabelTable, act_label: str | None) -> dict[Entry, Label]:
    """The answer for each row that has one. Spreadsheets rewrite ids, so rows are found by their other cells too."""
    lines = []
    for sheet in read_file(path, ("id", "label")):
        sheet.require({"label": "Keep the sheet's header."})
        lines += sheet.lines
    by_id = {entry.id: entry for entry in table.entries}
    by_text = {_key(copies[0].scenario): copies for copies in table.copies.values()}
    answers: dict[Entry, Label] = {}

    def find(line: Line) -> Entry:
        name, scenario = text_in(line, "id") or "", text_in(line, "scenario")
        named = by_id.get(name) or by_id.get(name.removeprefix("'"))
        if copies := by_text.get(_key(scenario or "")):
            cells = comparable(dict(line.written())).items()

            def fit(entry: Entry) -> tuple[int, bool, bool]:
                return len(comparable(entry.cells).items() & cells), entry is named, entry not in answers

            return max([entry for entry in copies if entry.asked or entry is named] or copies, key=fit)
        if named and (scenario is None or named.asked):  # Its text was removed or edited.
            return named
        raise line.error(f"no event has the id {quoted(name)} and this text. Is it the sheet of other events?")

    for line in lines:
        if (label := _answer_in(line, act_label)) and answers.setdefault(find(line), label) != label:
            raise line.error("an earlier row is for the same event, with the other answer. Make them agree.")
    return answers


def _answer_in(line: Line, act_label: str | None) -> Label | None:
    text = text_in(line, "label")
    if text is None or text.lower() in SKIPPED:
        return None
    key = label_key(text)
    if act_label is not None and key == label_key(act_label):
        return "ACT"
    if key not in LABELS:
        raise line.error(f"unknown label {quoted(text)}. Write ACT or ABSTAIN, or leave the cell empty.")
    return "ACT" if key == "ACT" else "ABSTAIN"


def _shown(text: str) -> str:
    return text if len(text) <= 2 * END_CHARACTERS + 10 else f"{text[:END_CHARACTERS]} [...] {text[-END_CHARACTERS:]}"


def _key(scenario: str) -> str:
    return fingerprint(_shown(scenario).lstrip("'"))


def _style(sheet: Any) -> None:
    from openpyxl.styles import Alignment, Font
    from openpyxl.worksheet.datavalidation import DataValidation

    for cells in sheet.columns:
        sheet.column_dimensions[cells[0].column_letter].width = 100 if cells[0].value == "scenario" else 20
        cells[0].font = Font(bold=True)
        for cell in cells:
            cell.alignment, cell.number_format = Alignment(wrap_text=True, vertical="top"), "@"
    choices = DataValidation(type="list", formula1='"ACT,ABSTAIN"', allow_blank=True)
    choices.add(f"C2:C{sheet.max_row}")
    sheet.add_data_validation(choices)
    sheet.freeze_panes = "A2"
