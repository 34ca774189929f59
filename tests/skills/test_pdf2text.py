import shutil
import subprocess
from pathlib import Path

import pytest
from pypdf import PdfWriter
from reportlab.pdfgen.canvas import Canvas

import pdf_pages
from catalog import SKILLS

skill = SKILLS["pdf2text"]


def encrypt(path, password):
    writer = PdfWriter(clone_from=path)
    writer.encrypt(password, owner_password="owner", algorithm="AES-256")
    writer.write(path)
    return path


def test_page_ranges(pdf):
    path = pdf("one", "two", "three")
    assert skill.call(pdf_path=path, first_page=2, last_page=2.0)["text"] == "two"
    assert skill.call(pdf_path=path, first_page=2, last_page=99)["text"] == "two\n\nthree"
    assert skill.error(pdf_path=path, first_page=3, last_page=2) == "INVALID_PARAMS"


def test_a_long_document_is_read_in_parts(pdf):
    path = pdf(*["page"] * (pdf_pages.MAX_PAGES + 1))
    assert skill.error(pdf_path=path) == "TOO_LARGE"
    assert skill.call(pdf_path=path, last_page=1)["page_count"] == pdf_pages.MAX_PAGES + 1


def test_a_huge_file_is_refused(tmp_path):
    path = tmp_path / "huge.pdf"
    with path.open("wb") as file:
        file.truncate(pdf_pages.MAX_BYTES + 1)
    assert skill.error(pdf_path=str(path)) == "TOO_LARGE"


@pytest.mark.parametrize("kept_bytes", [0, 9, 400])
def test_a_cut_off_file_is_unreadable(pdf, kept_bytes):
    path = Path(pdf("text"))
    path.write_bytes(path.read_bytes()[:kept_bytes])
    assert skill.error(pdf_path=str(path)) == "PDF_UNREADABLE"


def test_a_folder_is_not_a_file(tmp_path):
    assert skill.error(pdf_path=str(tmp_path)) == "FILE_NOT_FOUND"


def test_encryption_matters_only_with_a_password(pdf):
    assert skill.call(pdf_path=encrypt(pdf("text"), ""))["text"] == "text"
    assert skill.error(pdf_path=encrypt(pdf("text"), "secret")) == "PDF_ENCRYPTED"


def test_ocr_programs_are_needed_only_for_pages_without_text(pdf, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert skill.call(pdf_path=pdf("text"), ocr_mode=True)["text"] == "text"
    assert skill.error(pdf_path=pdf(""), ocr_mode=True) == "OCR_UNAVAILABLE"
    assert skill.error(pdf_path=pdf("")) == "NO_TEXT"


@pytest.mark.skipif(not (shutil.which("tesseract") and shutil.which("pdftoppm")), reason="needs Tesseract and Poppler")
def test_a_scan_is_read_by_ocr(pdf, tmp_path):
    subprocess.run(["pdftoppm", "-png", "-singlefile", pdf("Total price: USD 4,200"), tmp_path / "page"], check=True)
    scan = str(tmp_path / "scan.pdf")
    canvas = Canvas(scan)
    canvas.drawImage(str(tmp_path / "page.png"), 0, 0, 595, 842)
    canvas.save()
    assert skill.error(pdf_path=scan) == "NO_TEXT"
    assert skill.call(pdf_path=scan, ocr_mode=True)["text"] == "Total price: USD 4,200"
