from typing import Annotated

from typer import Argument, Exit, Option

from fairwatch.cli import options


def derive(
    scheme: Annotated[
        str,
        Argument(
            metavar="SCHEME",
            help="stake-GAME or duel-GAME (dice, limbo, crash, mines, plinko, keno, blackjack), "
            "cloudbet-mines[-xof|-next32|-next4|-repeat], guide-dice[-hmac], "
            "or 6proclub-GAME (mines, tower, penalty).",
        ),
    ],
    server_seed: Annotated[
        str, Option(metavar="TEXT", help="The revealed seed. For stake-crash, the round's hash.")
    ],
    client_seed: Annotated[
        str | None, Option(metavar="TEXT", help="Your seed, exactly. For stake-crash, the salt.")
    ] = None,
    nonce: Annotated[int | None, Option(metavar="N", min=0, help="The bet's nonce.")] = None,
    mines: Annotated[int | None, Option(metavar="N", help="Mines: how many.")] = None,
    rows: Annotated[int | None, Option(metavar="N", help="Plinko: the rows.")] = None,
    cards: Annotated[int | None, Option(metavar="N", help="Blackjack: cards to deal.")] = None,
    round_number: Annotated[
        int | None,
        Option("--round", metavar="N", help="stake-crash: check the hash against the chain's end."),
    ] = None,
    drand_signature: Annotated[
        str | None, Option(metavar="HEX", help="duel-crash: what Duel calls drand randomness.")
    ] = None,
    commitment: Annotated[
        str | None, Option(metavar="HASH", help="Compare with the hash shown before the bet.")
    ] = None,
    outcome: Annotated[
        str | None, Option(metavar="TEXT", help="Compare with the result shown after it.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Show how one off-chain bet follows from its seeds."""
    from fairwatch import bets
    from fairwatch.cli.bets_report import showing_progress
    from fairwatch.cli.derive_report import exit_status, print_derivation

    with showing_progress() as progress:
        derivation = bets.derive(
            scheme,
            server_seed,
            client_seed,
            nonce,
            mines=mines,
            rows=rows,
            cards=cards,
            round=round_number,
            drand_signature=drand_signature,
            commitment=commitment,
            outcome=outcome,
            progress=progress,
        )
    print_derivation(derivation, compared_outcome=outcome is not None, as_json=as_json)
    raise Exit(exit_status(derivation))
