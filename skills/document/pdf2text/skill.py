"""The plain text of a PDF."""

import pdf_pages


def run(
    pdf_path: str, first_page: int = 1, last_page: int | None = None, max_chars: int = 20_000, ocr_mode: bool = False
) -> dict[str, object]:
    document = pdf_pages.read(pdf_path, first_page=first_page, last_page=last_page, ocr=ocr_mode)
    text = document.text[: int(max_chars)]
    return {
        "text": text,
        "truncated": len(text) < len(document.text),
        "page_count": document.page_count,
        "pages_without_text": document.pages_without_text,
        "result_summary": (
            f"Returned {len(text)} of the {len(document.text)} characters on pages "
            f"{min(document.pages)} to {max(document.pages)} of {document.page_count}."
        ),
    }
