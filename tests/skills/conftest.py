import sys
from pathlib import Path

import pytest

from make_samples import write_pdf

HERE = Path(__file__).resolve().parent

# Skills import `skillpkg`, here a link to the real shim, and libraries by name. They must leave no files behind.
sys.path[:0] = [str(HERE / "runtime"), str(HERE.parents[1] / "skills/common")]
sys.dont_write_bytecode = True


@pytest.fixture
def pdf(tmp_path):
    """Write a PDF with one page for each text, and return its path."""
    return lambda *pages: write_pdf(tmp_path / "document.pdf", pages)
