"""Run the casino on the validator that `make validator` started."""

import argparse
import sys

from validator.casino import Casino, Round
from validator.compiler import CompileError
from validator.games import abscond, play_cheat, play_crash, play_honest_sample, play_mines
from validator.instructions import Cheat, Quirk
from validator.node import FOLDER, RPC_PORT, Validator
from validator.rpc import ChainError
from validator.sending import SOL

CHEATS = {each.name.lower().replace("_", "-"): each for each in Cheat if each != Cheat.HONEST}
EMPTY_VAULT = "empty-vault"

_FAIRWATCH = ".venv/bin/fairwatch"
# Beside the ledger, so that the database goes when its chain does.
_OUT = FOLDER.relative_to(FOLDER.parents[1]) / "watch"
_CONFIG = f"--config {_OUT}/fairwatch.toml"
# The default suits a public endpoint, and would make this take minutes.
_RATE = "--rpc-rate 50"


def deploy(casino: Casino, url: str) -> None:
    if not casino.is_open:
        print("Deploying the casino and playing its first rounds...", flush=True)
        casino.open()
        play_honest_sample(casino)
    signature = play_mines(casino, casino.new_player()).signature
    database = f"--db sqlite:///{_OUT}/casino.db"
    print(
        f"casino     {casino.program.address}\n\n"
        "Set up from the signature of one game, then watch:\n"
        f"  {_FAIRWATCH} init {signature} --rpc {url} {_RATE} --out {_OUT}\n"
        f"  {_FAIRWATCH} run {_CONFIG} {_RATE} {database} --from-slot {casino.first_slot}\n\n"
        'Then, in another terminal: make play ARGS="--cheat payout"'
    )


def play(casino: Casino, cheats: list[str], quirks: Quirk) -> None:
    casino.refill_house()
    player = casino.new_player()
    _show(play_crash(casino, player, quirks=quirks))
    _show(play_mines(casino, player, quirks=quirks))
    for name in cheats:
        if name != EMPTY_VAULT:
            _show(play_cheat(casino, player, CHEATS[name]))
    # Last, since nothing can be paid after it.
    if EMPTY_VAULT in cheats:
        for failed in abscond(casino, casino.new_players(3)):
            print(f"mines, cheat: {EMPTY_VAULT}: a win's settlement failed\n  {failed.signature}")
    print(
        "\nTo have the last round explained:\n"
        f"  {_FAIRWATCH} verify {casino.rounds[-1].signature} {_CONFIG} {_RATE}"
    )


def _show(round_: Round) -> None:
    conduct = next((f"cheat: {name}" for name in CHEATS if CHEATS[name] == round_.cheat), "honest")
    money = f"staked {round_.stake / SOL:.4f} SOL, received {round_.received / SOL:.4f}"
    print(f"{round_.game}, {conduct}: {round_.ending}; {money}\n  {round_.signature}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m validator", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("deploy", help="deploy the casino and give it a history, unless it has one")
    playing = commands.add_parser("play", help="play an honest round of each game, then any cheats")
    cheats = [*CHEATS, EMPTY_VAULT]
    playing.add_argument("--cheat", action="append", default=[], choices=cheats, help="repeatable")
    playing.add_argument("--rakeback", action="store_true", help="add it to the honest rounds")
    arguments = parser.parse_args()

    validator = Validator(FOLDER, RPC_PORT)
    casino = Casino(validator.rpc, "fairwatch")
    if not validator.pid or (arguments.command == "play" and not casino.is_open):
        sys.exit("The casino is not running. Start it with: make validator")
    try:
        if arguments.command == "deploy":
            deploy(casino, validator.url)
        else:
            play(casino, arguments.cheat, Quirk.RAKEBACK if arguments.rakeback else Quirk.NONE)
    except (ChainError, CompileError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
