import doctest
import re
import shlex

from fairwatch.bets import SCHEMES, audit_files
from tests.support.data import ROOT
from tests.support.service import fairwatch

DOCS = ROOT / "docs"


def block(language):
    return re.search(f"```{language}\n(.*?)```", (DOCS / "bets.md").read_text(), re.DOTALL)[1]


def test_the_python_examples_run():
    failed, tried = doctest.testfile(str(DOCS / "interfaces.md"), module_relative=False)
    assert (failed, tried > 0) == (0, True)


def test_the_sample_table_is_verified(tmp_path):
    (path := tmp_path / "bets.csv").write_text(block("csv"))
    assert audit_files([path]).rounds == {"stake-dice": {"verified": 1}}


def test_derive_prints_what_the_page_shows():
    command, _, shown = block("console").partition("\n")
    assert fairwatch(*shlex.split(command)[2:]).stdout == shown


def test_the_table_of_schemes_names_them_all():
    page = (DOCS / "bets.md").read_text()
    assert [each for each in SCHEMES if f"`{each}`" not in page] == []
