"""`fairwatch derive`."""

import json
from collections.abc import Mapping
from typing import Annotated

from typer import Argument, Exit, Option

from fairwatch import bets
from fairwatch.bets import Derivation, on_chain
from fairwatch.cli import options
from fairwatch.cli.bets import describe_finding, exit_status, showing_progress
from fairwatch.cli.options import CLEAN
from fairwatch.cli.terminal import paint
from fairwatch.errors import FairwatchError

_MAX_NAME_WIDTH = 44


def derive(
    scheme: Annotated[
        str,
        Argument(
            metavar="SCHEME",
            help="mines or crash, on the chain. Off it: "
            "stake-GAME or duel-GAME (dice, limbo, crash, mines, plinko, keno, blackjack), "
            "cloudbet-mines[-xof|-next32|-next4|-repeat], guide-dice[-hmac], "
            "or 6proclub-GAME (mines, tower, penalty).",
        ),
    ],
    server_seed: Annotated[
        str,
        Option(
            "--server-seed",
            "--local-e",
            metavar="TEXT",
            help="The revealed seed. For stake-crash, the round's hash.",
        ),
    ],
    client_seed: Annotated[
        str | None, Option(metavar="TEXT", help="Your seed, exactly. For stake-crash, the salt.")
    ] = None,
    nonce: Annotated[int | None, Option(metavar="N", min=0, help="The bet's nonce.")] = None,
    mines: Annotated[
        int | None, Option("--mines", "--mines-count", metavar="N", help="Mines: how many.")
    ] = None,
    slot_hash: Annotated[
        str | None,
        Option(
            "--slot-hash",
            "--slothash",
            "--blockhash",
            metavar="HASH",
            help="mines, crash: the slot hash in the round's events, in hex or base58.",
        ),
    ] = None,
    user: Annotated[
        str | None, Option(metavar="ADDRESS", help="mines: the user account in the events.")
    ] = None,
    picks: Annotated[
        str | None, Option(metavar="TILES", help="mines: the tiles that you opened, from 0 to 24.")
    ] = None,
    edge_bps: Annotated[
        int | None,
        Option(metavar="N", min=0, max=9999, help="mines, crash: the house edge. Default: 150."),
    ] = None,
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
        str | None,
        Option(
            "--commitment",
            "--commit-hash",
            metavar="HASH",
            help="Compare with the hash shown before the bet.",
        ),
    ] = None,
    outcome: Annotated[
        str | None, Option(metavar="TEXT", help="Compare with the result shown after it.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Show how one round or off-chain bet follows from its seeds."""
    game = scheme.strip().lower()
    inputs = on_chain.RoundInputs(server_seed, slot_hash, edge_bps, commitment, outcome)
    of_casinos = {"client-seed": client_seed, "rows": rows, "cards": cards, "round": round_number}
    of_casinos["drand-signature"] = drand_signature
    if game == "mines":
        _refuse(game, of_casinos)
        derivation = on_chain.derive_mines(inputs, user, nonce, mines, picks)
    elif game == "crash":
        _refuse(game, of_casinos | {"user": user, "nonce": nonce, "mines": mines, "picks": picks})
        derivation = on_chain.derive_crash(inputs)
    else:
        of_chain = {"slot-hash": slot_hash, "user": user, "picks": picks, "edge-bps": edge_bps}
        _refuse("An off-chain scheme", of_chain)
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
    _print_derivation(derivation, compared_outcome=outcome is not None, as_json=as_json)
    raise Exit(exit_status(derivation.report) if derivation.report else CLEAN)


def _refuse(scheme: str, flags: Mapping[str, object]) -> None:
    """A flag that played no part would make the result seem to rest on it."""
    if given := [f"--{name}" for name, value in flags.items() if value is not None]:
        raise FairwatchError(
            f"{scheme} takes no {' or '.join(given)}. Leave that out, or choose another scheme: "
            "mines and crash are the games on the chain, and stake-mines is one that is not."
        )


def _print_derivation(derivation: Derivation, *, compared_outcome: bool, as_json: bool) -> None:
    if as_json:
        print(json.dumps(derivation.to_json(), indent=2))
        return
    width = min(_MAX_NAME_WIDTH, max(len(name) for name, _ in derivation.steps))
    for name, value in derivation.steps:
        gap = "" if len(name) <= width else "\n" + " " * width
        print(f"{name:<{width}}{gap}  {value}")
    report = derivation.report
    if report is None:
        return
    print()
    for finding in report.findings:
        print(describe_finding(finding), end="\n\n")
    for hint in report.hints:
        print(f"Hint: {hint.partition(': ')[2]}")
    fitting = [reading for reading, count in report.readings.items() if count]
    if fitting and compared_outcome:
        print(f"Readings that fit: {', '.join(fitting)}.")
    for reason in report.unverifiable.get(derivation.scheme, {}):
        print(f"Unverifiable: {reason}.")
    if "verified" in report.rounds[derivation.scheme]:
        held = (
            "The commitment and the outcome hold." if compared_outcome else "The commitment holds."
        )
        print(paint("good", held))
