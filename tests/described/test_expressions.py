"""Expressions mean what they do in Python, within their limits, and nothing else is accepted."""

import json
from contextlib import suppress
from pathlib import Path
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairwatch.casinos.described.compiler import compiled
from fairwatch.casinos.described.description import load_description
from fairwatch.casinos.described.evaluator import Evaluator
from fairwatch.casinos.described.functions import EvaluationError
from fairwatch.casinos.described.parser import MistakeError, Parser
from fairwatch.config import load_settings
from fairwatch.errors import FairwatchError
from tests.described.corpus import EXAMPLES, SCOPE, generated, parsed
from tests.support.data import audit, casino, checks
from tests.support.one_shot import DICE_RULES, dice_bet, dice_idl
from tests.support.rounds import landed

ROLL = "1 + from_be(sha256('dice', slothash, user, to_le(nonce, 8), to_le(target, 2))[:4]) % 100"
BY_EXPRESSION = DICE_RULES | {
    "formula": None,
    "expression": {"roll": ROLL, "fields": ["target:u16"]},
}
SIGNS = ["+", "-", "*", "//", "%", "&", "|", "^", "<", "<=", "==", "!=", "and", "or"]
ARITHMETIC = st.recursive(
    st.integers(-5, 2**80).map(str),
    lambda inner: st.builds("({} {} {})".format, inner, st.sampled_from(SIGNS), inner),
    max_leaves=10,
)


def value(source):
    return Evaluator().value(parsed(source), SCOPE)


def test_each_function_gives_its_known_value():
    assert [(source, value(source)) for source, _ in EXAMPLES] == EXAMPLES


@given(ARITHMETIC)
def test_arithmetic_is_pythons_own_or_is_refused(source):
    try:
        assert value(source) == eval(source)
    except EvaluationError as error:
        assert "zero" in str(error) or "negative" in str(error)


@given(st.text() | st.randoms(use_true_random=False).map(generated))
def test_any_text_is_refused_or_gives_a_tree_that_json_keeps_and_that_can_be_walked(source):
    with suppress(MistakeError):
        tree = parsed(source)
        assert json.loads(json.dumps(tree)) == tree
        Evaluator().attempt(tree, SCOPE)


@pytest.mark.parametrize(
    "source",
    [
        *("1 / 2", "1.5", "__import__('os')", "seed.hex()", "lambda: 1", "(x := 1)", "1] + [2"),
        *("seed[::2]", "[*seed]", "f'{n:x}'", "sha256()", "max(n, key=n)", "", "\0", "1, 2"),
        *("-" * 3000 + "1", "(" * 900 + ")" * 900, "1" + "+1" * 40, "9" * 400),
        "1<(" * 15 + "1" + ")<1" * 15,
    ],
    ids=lambda source: ascii(source[:20]),
)
def test_what_is_not_listed_is_refused(source):
    with pytest.raises(MistakeError):
        value(source)


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("-7 // 2", "negative"),
        ("9 ** 9 ** 9", "exponent"),
        ("fold(lambda a, i: a * a, range(99), 3)", "1,024 bits"),
        ("fold(lambda a, i: a + a, range(99), seed)", "longer than"),
        ("range(10**30)", "longer than"),
        ("[0 for a in range(999) for b in range(999)]", "too many steps"),
        ("[x == x for x in [fold(lambda a, i: [a, a], range(30), 0)]]", "too many steps"),
        ("[derived_address(seed, seed) for a in range(99)]", "too many steps"),
        ("derived_address(seed, seed + seed)", "up to 32 bytes"),
        ("derived_address(seed" + ", ''" * 16 + ")", "up to 15 seeds"),
        ("seed == 3", "compares bytes with an integer"),
    ],
)
def test_what_is_past_a_limit_is_an_error(source, reason):
    with pytest.raises(EvaluationError, match=reason):
        value(source)


@pytest.mark.parametrize(
    "source", ["lambda x: f(x)", "lambda x: n", "lambda x, x: 1", "lambda x=1: x", "1"]
)
def test_a_function_has_only_its_parameters_and_cannot_call_itself(source):
    with pytest.raises(MistakeError):
        Parser().define("f", source)


def test_functions_count_in_the_limits_of_an_expression_and_of_a_file():
    parser = Parser()
    parser.define("wide", "lambda: [" + "1," * 999 + "]")
    with pytest.raises(MistakeError, match="2,000 parts"):
        parser.parse("[wide(), wide()]", {})
    with pytest.raises(MistakeError, match="50,000 parts"):
        [parser.parse("wide()", {}) for _ in range(50)]


def test_shortcuts_change_no_value_no_error_and_no_step():
    random = Random(3)
    for source in (generated(random) for _ in range(500)):
        outcomes = []
        for shortcuts in (True, False):
            budget = Evaluator()
            outcome = budget.attempt(compiled(parsed(source), shortcuts=shortcuts), SCOPE)
            outcomes.append((repr(outcome), budget.left))
        assert outcomes[0] == outcomes[1], source


def test_no_name_in_an_expression_is_a_name_in_python():
    source = "[[budget, scope, made, n] for budget in [1] for scope in [2] for made in [3]]"
    assert value(source) == [[1, 2, 3, SCOPE["n"]]]
    assert value("[x for x in [1]" + " for x in [x + 1]" * 25 + "]") == [26]


@pytest.mark.parametrize("form", ["{} = 1", "[{}]", "[[ {} ]]", "x = {{y = 1, {} = 1}}"])
@pytest.mark.parametrize("part", ["a", '"\\"" ', " 'a'"])
def test_a_key_of_endless_parts_is_refused_before_it_is_parsed(tmp_path, form, part):
    (path := tmp_path / "deep.toml").write_text("\n" + form.format(".".join([part] * 2000)))
    for read in (load_description, lambda name: load_settings(Path(name))):
        with pytest.raises(FairwatchError, match=r"over 16 parts.*line 2"):
            read(str(path))


def test_the_formula_of_dice_can_be_an_expression():
    bets = landed(dice_bet(2), dice_bet(3), dice_bet(4, roll=100))
    report = audit(bets, casino(dice_idl(), dice=BY_EXPRESSION))
    assert report == audit(bets, casino(dice_idl(), dice=DICE_RULES))
    assert checks(report) == ["result_mismatch"]
