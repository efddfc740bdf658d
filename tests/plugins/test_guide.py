import re

from tests.plugins.coinflip import EXAMPLE
from tests.support.data import ROOT


def test_the_guide_quotes_the_example_exactly():
    guide = (ROOT / "docs" / "games.md").read_text().partition("## A game in Python")[2]
    quoted = re.findall(r"```(?:python|toml|html|js)\n(.*?)```", guide, re.DOTALL)
    sources = [path.read_text() for path in EXAMPLE.rglob("*.*") if path.suffix != ".pyc"]
    assert quoted
    assert [each for each in quoted if not any(each in source for source in sources)] == []
