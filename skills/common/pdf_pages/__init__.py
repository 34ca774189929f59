"""Read the text of a PDF page by page, turning every failure into a `SkillError`."""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from pypdf import PdfReader
from pypdf.errors import FileNotDecryptedError

from skillpkg import SkillError

MAX_BYTES = 100 * 2**20
MAX_PAGES = 500
OCR_LANGUAGES = ("eng", "chi_sim")
OCR_TIMEOUT_S = 60
LIGATURES = str.maketrans({"\ufb00": "ff", "\ufb01": "fi", "\ufb02": "fl", "\ufb03": "ffi", "\ufb04": "ffl"})


@dataclass(frozen=True)
class Document:
    page_count: int
    pages: dict[int, str]
    """The text of each page that was asked for, by its number from 1."""

    @property
    def text(self) -> str:
        return "\n\n".join(text for text in self.pages.values() if text)

    @property
    def pages_without_text(self) -> list[int]:
        return [number for number, text in self.pages.items() if not text]


def read(pdf_path: str, *, first_page: int = 1, last_page: int | None = None, ocr: bool = False) -> Document:
    """Read a range of pages. With `ocr`, those that have no text layer go through Tesseract."""
    path = Path(pdf_path)
    if not _is_file(path):
        raise SkillError("FILE_NOT_FOUND", f"there is no file at `{pdf_path}`; check the path")
    if path.stat().st_size > MAX_BYTES:
        raise SkillError("TOO_LARGE", f"`{pdf_path}` is over {MAX_BYTES >> 20} MiB; split it first")
    document = _read_text_layer(path, first_page, last_page)
    if ocr and document.pages_without_text:
        languages = _ocr_languages()
        document.pages.update({number: _recognise(path, number, languages) for number in document.pages_without_text})
    if not document.text:
        advice = "even by OCR" if ocr else "so it may be a scan; call again with `ocr_mode` set to true"
        raise SkillError("NO_TEXT", f"no text was found in `{pdf_path}`, {advice}")
    return document


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except PermissionError:
        raise  # the runtime answers with the grant that is missing
    except OSError:  # such as a name too long for any file
        return False


def _read_text_layer(path: Path, first_page: int, last_page: int | None) -> Document:
    with path.open("rb") as file:
        try:
            pages = PdfReader(file).pages
            numbers = _page_range(first_page, last_page, len(pages))
            return Document(len(pages), {number: _tidy(pages[number - 1].extract_text()) for number in numbers})
        except SkillError:
            raise
        except FileNotDecryptedError as error:
            raise SkillError("PDF_ENCRYPTED", f"`{path}` needs a password; ask for an unlocked copy") from error
        except Exception as error:  # on a damaged file pypdf raises built-in errors as well as its own
            raise SkillError("PDF_UNREADABLE", f"`{path}` is damaged or is not a PDF: {error}") from error


def _page_range(first_page: int, last_page: int | None, page_count: int) -> range:
    last = page_count if last_page is None else min(last_page, page_count)
    if page_count and not 1 <= first_page <= last:
        raise SkillError("INVALID_PARAMS", f"the range holds no page; the PDF has pages 1 to {page_count}")
    # JSON Schema counts 2.0 as an integer.
    numbers = range(int(first_page), int(last) + 1)
    if len(numbers) > MAX_PAGES:
        raise SkillError("TOO_LARGE", f"{len(numbers)} pages are more than the {MAX_PAGES} that one call reads")
    return numbers


def _tidy(text: str) -> str:
    return "\n".join(line.rstrip() for line in text.translate(LIGATURES).splitlines()).strip()


def _ocr_languages() -> str:
    if not (shutil.which("pdftoppm") and shutil.which("tesseract")):
        raise SkillError("OCR_UNAVAILABLE", "OCR needs the programs `pdftoppm` (Poppler) and `tesseract` on the PATH")
    installed = _run_ocr_step(["tesseract", "--list-langs"]).decode().split()
    return "+".join(language for language in OCR_LANGUAGES if language in installed)


def _recognise(path: Path, number: int, languages: str) -> str:
    # A fixed image size, about 300 dpi on A4, bounds the memory that an outsized page takes.
    page = ["-f", str(number), "-l", str(number), "-gray", "-scale-to", "3500"]
    image = _run_ocr_step(["pdftoppm", *page, str(path.absolute())])
    return _tidy(_run_ocr_step(["tesseract", "stdin", "stdout", "-l", languages], image).decode())


def _run_ocr_step(command: list[str], stdin: bytes = b"") -> bytes:
    try:
        return subprocess.run(command, input=stdin, capture_output=True, timeout=OCR_TIMEOUT_S, check=True).stdout
    except (OSError, subprocess.SubprocessError) as error:
        raise SkillError("OCR_UNAVAILABLE", f"`{command[0]}` failed: {error}") from error
