import sys
from pathlib import Path

import pytest

from make_samples import write_pdf

HERE = Path(__file__).resolve().parent

# Skills import `skillpkg` and library skills by name, and must leave nothing in their folders.
sys.path[:0] = [str(HERE / "runtime"), str(HERE.parents[1] / "skills/common")]
sys.dont_write_bytecode = True


@pytest.fixture
def pdf(tmp_path):
    """Write a PDF with one page for each text, and return its path."""
    return lambda *pages: write_pdf(tmp_path / "document.pdf", pages)
