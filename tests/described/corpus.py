"""Expressions with known values, and a generator of others."""

from fairwatch.casinos.described.functions import FUNCTIONS
from fairwatch.casinos.described.parser import Parser

SCOPE = {"n": 2**70 + 3, "seed": bytes(range(200, 232)), "bets": [{"at": 4}, {"at": 9}]}

# Digests are those of FIPS 180-4 and 202, RFC 4231 and Ethereum's hash of nothing.
EXAMPLES = [
    ("hex(sha256('a', b'bc')[:4])", b"ba7816bf"),
    ("hex(sha512('abc')[:4])", b"ddaf35a1"),
    ("hex(sha3_256('abc')[:4])", b"3a985da7"),
    ("hex(keccak256('')[:4])", b"c5d24601"),
    ("hex(hmac_sha256('Jefe', 'what do ya ', 'want for nothing?')[:4])", b"5bdcc146"),
    ("hex(hmac_sha512('Jefe', 'what do ya want for nothing?')[:4])", b"164b7a7b"),
    ("[from_le(b'\\x01\\x02'), from_be(unhex('0102'))]", [513, 258]),
    ("to_le(-2, 2) + to_be(258, 3)", b"\xfe\xff\x00\x01\x02"),
    ("f'{n}:{\"é\"}'", "1180591620717411303427:é".encode()),
    ("[number('1.239', 2), number('-7', 1), number('12')]", [123, -70, 12]),
    ("base58(b'\\0abc') + unbase58('1ZiCa')", b"1ZiCa\0abc"),
    ("n * n // n % 2**64", 3),
    ("sum(b.at for b in bets if 4 < b.at <= 9)", 9),
    ("fold(lambda m, i: m * (25 - i) // (22 - i), range(2), 10000)", 12986),
    ("first(b for b in seed if b % 7 == 0)", 203),
    ("swapped(range(4), [[3, 0], [2, 2], [1, 0]])", [1, 3, 2, 0]),
    ("taken(range(5), [1, 1, 2])", [1, 2, 4]),
    ("sorted([[2, 'a'], [1, 'b'], [2, 'A']])", [[1, b"b"], [2, b"a"], [2, b"A"]]),
    ("{'red': 2, 0: 36}['red'] if 3 not in [1, 2] else None", 2),
    ("[seen(n), seen(None), min(seed), max(1, 2), abs(-1), len(bets)]", [1, 0, 200, 2, 1, 2]),
    # The metadata account of USDC, as explorers show it.
    (
        "base58(first(derived_address(p, 'metadata', p, unbase58("
        "'EPjFWdd5AufqSSqeM2qN1xzybapC8G4wEGGkZwyTDt1v')) for p in [unbase58("
        "'metaqbxxUerdq28cj1RbAWkYQm3ybzjb6a8bt518x1s')]))",
        b"5x38Kp4hvdomTCnCrAny4UtMUt5rQBdB6px2K1Ui45Wq",
    ),
    ("[mix(x, mix(1, x)) for x in [2] for y in [5]] + both(bets[0].at)", [32, 4, 44]),
    ("join([bytes([65]), reversed(b'CB')])", b"ABC"),
]
_LEAVES = {
    "i": ["0", "1", "2", "8", "37", "255", "-1", "-300", "n", "2**1023", "bets[1].at", "True"],
    "b": ["seed", "''", "'12.5'", "'ab'", "'é'", "b'\\0\\xff'", "seed[:5]"],
    "l": ["[]", "[3, 1, 2]", "[[0, 1]]", "range(9)", "['a', 'b']", "bets", "range(9000)"],
}
_FORMS = {
    "i": "I+I I-I I*I I//I I%I I**I I<<I I>>I I&I I|I I^I I<I<=I A==A A!=A B[I] L[I] not(A)"
    " (A)in(L) (I)if(A)else(I) {I:I,B:I}[I] fold(lambda~a,x:a*3+x,L,I) seen(A) from_le(B)"
    " from_be(B) len(L) sum(L) number(B,I) min(L) max(I,I) first(L) any(L) all(B) abs(I)"
    " mix(I,I) seen(bets[0].no+I)",
    "b": "B+B B[I:I] B[:I] (B)or(B) (B)and(B) to_le(I,I) to_be(I,8) text(A) hex(B) unhex(B)"
    " bytes(L) base58(B) unbase58(B) join(L) reversed(B) sha256(B,B) sha512(B) sha3_256(B)"
    " keccak256(seed,seed,seed,seed,B) hmac_sha256(B,B) hmac_sha512(B,B)"
    " derived_address(seed,B,B) derived_address(B,B)",
    "l": "L+L L[I:] [A,A] [x*I~for~x~in~L~if~x>I] [y~for~x~in~L~for~y~in~B] range(I,I,I) sorted(L)"
    " sorted(B) swapped(L,[[I,I]]) taken(L,L) both(A) reversed(L)",
}
assert all(f"{name}(" in str(_FORMS) for name in FUNCTIONS)


def parsed(source):
    parser = Parser()
    parser.define("mix", "lambda x, y: 10 * x + y")
    parser.define("both", "lambda x: [x, mix(x, x)]")
    return parser.parse(source, dict.fromkeys(SCOPE))


def generated(random, kind="a", depth=3):
    """Mostly of the right types, so that values are compared as often as errors."""
    if kind == "a" or random.random() < 0.02:
        kind = random.choice("iibl")
    if not depth or random.random() < 0.25:
        return random.choice(_LEAVES[kind])
    form = random.choice(_FORMS[kind].split()).replace("~", " ")
    return "".join(
        f"({generated(random, each.lower(), depth - 1)})" if each in "IBLA" else each
        for each in form
    )
