import pytest

from fairwatch.errors import FairwatchError
from fairwatch.init.proposal import may_hold_key
from fairwatch.init.sampling import parse_reference
from tests.support.data import DATA, PROGRAM, load

SIGNATURE = load(DATA / "crash-devnet.json")[0]["reveal_tx"]


@pytest.mark.parametrize(
    ("text", "cluster"),
    [
        (" {}\n", None),
        ("https://explorer.example/tx/{}?cluster=devnet", "devnet"),
        ("https://explorer.example/tx/{}/inspect?cluster=testnet#ix-1", "testnet"),
        ("explorer.example/tx/{}?cluster=devnet-solana", "devnet"),
        ("https://explorer.example/tx/{}?cluster=mainnet-beta", "mainnet"),
        ("https://explorer.example/tx/{}?cluster=custom&customUrl=http://node/key", None),
    ],
)
def test_signatures_and_links(text, cluster):
    assert parse_reference(text.format(SIGNATURE)) == (SIGNATURE, cluster)


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (SIGNATURE[:-9], "is not a transaction's"),
        ("http://[oops/?customUrl=secret", "is not a transaction's"),
        (f"https://explorer.example/address/{PROGRAM}?customUrl=secret", "is an address"),
    ],
)
def test_anything_else_is_refused_and_not_repeated(text, says):
    with pytest.raises(FairwatchError, match=says) as caught:
        parse_reference(text)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("url", "secret"),
    [
        ("https://node.example", False),
        ("http://127.0.0.1:8899/", False),
        ("https://node.example/abc", True),
        ("https://node.example/?api-key=abc", True),
        ("https://me:abc@node.example", True),
    ],
)
def test_which_urls_may_hold_a_key(url, secret):
    assert may_hold_key(url) is secret
