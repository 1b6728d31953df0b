"""Spreadsheets, made in memory."""

import io
import zipfile

import xlsxwriter
import xlwt


def workbook(fill):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content) as book:
        fill(book, book.add_worksheet())
    return content.getvalue()


def xls_of(fill):
    book = xlwt.Workbook()
    fill(book.add_sheet("s"))
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


def with_rows(sheet, rows, first=0):
    for number, row in enumerate(rows, first):
        sheet.write_row(number, 0, row)


def ods_of(**sheets):
    spaces = " ".join(
        f'xmlns:{one}="urn:oasis:names:tc:opendocument:xmlns:{one}:1.0"'
        for one in ("office", "table", "text")
    )
    tables = ""
    for name, rows in sheets.items():
        body = "".join(f"<table:table-row>{''.join(row)}</table:table-row>" for row in rows)
        tables += f'<table:table table:name="{name}">{body}</table:table>'
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>{tables}"
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return content.getvalue()


def rewritten(content, change):
    """With each member of the archive changed, and its name too."""
    whole = zipfile.ZipFile(io.BytesIO(content))
    changed = io.BytesIO()
    with zipfile.ZipFile(changed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in whole.namelist():
            archive.writestr(change(name.encode()).decode(), change(whole.read(name)))
    return changed.getvalue()
