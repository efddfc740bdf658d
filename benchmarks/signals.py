"""How soon each cheat is caught, and how often fair play is accused. All runs are seeded.

python -m benchmarks.signals detection | false-alarms | speed [--runs N] [--rounds N]
"""

import argparse
import sys
import time
from collections import Counter
from copy import deepcopy
from dataclasses import dataclass, field
from statistics import median, quantiles

import msgspec

from fairwatch.casinos import steps_of
from fairwatch.signals.mixtures import Mixture, Mixtures, mixtures_for
from fairwatch.signals.settings import SignalSettings
from fairwatch.signals.timeline import Timeline
from fairwatch.text.plain import message_of
from tests.signals.worlds import SINGLED_OUT, World, run

HONEST_ROUNDS = 100_000
# Long pasts are dear, so each is continued many times with fresh seeds.
PASTS = 5
GIVE_UP_ROUNDS = 300_000


@dataclass
class Cheat:
    name: str
    acts: dict
    told: dict
    """By check: the cheat's size in its mixture's terms. Only these checks count as a catch."""
    world: dict = field(default_factory=dict)
    after_a_long_past: bool = True


CRASH = {"crash_share": 1}
CHEATS = [
    Cheat("2% of safe picks declared busts", {"false_busts": 0.02}, {"loss_rate": 0.018}),
    Cheat(
        "15% false busts against one player of 1,000",
        {"targeted_busts": 0.15},
        {"loss_rate": 0.148},
        after_a_long_past=False,
    ),
    Cheat("2% of games voided", {"voids": 0.02}, {"void_rate": 0.015}),
    Cheat(
        "20% of Crash starts timed",
        {"timed_crash": 0.2},
        {"result_bias": (10, 0.175), "start_timing": 0.25},
        CRASH,
    ),
    Cheat(
        "The same, with slot hashes recorded",
        {"timed_crash": 0.2},
        {"result_bias": (10, 0.175), "start_timing": 0.2},
        CRASH | {"hashes_recorded": True},
    ),
    Cheat(
        "20% of Mines starts timed against habits",
        {"timed_mines": 0.2},
        {"board_targeting": (True, 0.1)},
        {"habits": True, "players": 50},
        after_a_long_past=False,
    ),
]

# Each gives what holds throughout, what changes in the middle of the run, and for how many of
# HONEST_ROUNDS. Noisy strangers play no round, so `benchmarks.adversary` has them.
HONEST_WORLDS = {
    "plain": ({}, {}, 0),
    "creatures of habit": ({"habits": True}, {}, 0),
    "one whale": ({"whale_share": 0.5}, {}, 0),
    "a player who lets wins time out": ({"walks_away": True, "whale_share": 0.1}, {}, 0),
    "congestion": ({}, {"congestion": True}, 20_000),
    "an outage": ({"players": 100}, {"voids": 1}, 1500),
    "a change of slot length": ({}, {"betting_slots": 30}, HONEST_ROUNDS // 2),
    "voids at the allowed share": ({"voids": 0.005}, {}, 0),
    "rare whales with most of the money": ({"huge_stakes": 1 / 270}, {}, 0),
    "dust": ({"dust": 0.8}, {}, 0),
    "timid play": ({"timid": True}, {}, 0),
    "5% long shots": ({"long_shots": 0.05}, {}, 0),
    "slow winners": ({}, {"slow_winners": True}, 20_000),
}


def told_mixtures(sizes):
    usual = mixtures_for(SignalSettings(), steps_of("mines"))
    return Mixtures(
        *(
            {
                check: Mixture(mixture.ratio, mixture.count, {sizes[check]: 1}, mixture.batch)
                if check in sizes
                else mixture
                for check, mixture in group.items()
            }
            for group in (usual.wide, usual.personal)
        )
    )


def rounds_to_alarm(cheat, world, timeline):
    """Counted in the victim's games if the cheat has one."""
    vars(world).update(cheat.acts)
    targeted = "targeted_busts" in cheat.acts
    step = 200 if targeted else 5
    for rounds in range(step, GIVE_UP_ROUNDS, step):
        for found in run(world, timeline, step):
            if found.check in cheat.told and (not targeted or found.player == SINGLED_OUT):
                return world.played[SINGLED_OUT] if targeted else rounds
    return float("inf")


def detection_times(cheat, runs, past, mixtures):
    pasts = []
    for seed in range(PASTS if past else 0):
        world = World(f"past {seed}", **cheat.world)
        timeline = world.timeline(mixtures=mixtures)
        run(world, timeline, past)
        pasts.append((world, timeline))
    for seed in range(runs):
        world = deepcopy(pasts[seed % PASTS][0]) if past else World(**cheat.world)
        world.random.seed(f"cheat {seed}")
        timeline = world.timeline(mixtures=mixtures)
        if past:
            earlier = pasts[seed % PASTS][1]
            timeline = world.timeline(mixtures=mixtures, state=copied(earlier.state))
            timeline.players = {key: copied(each) for key, each in earlier.players.items()}
        yield rounds_to_alarm(cheat, world, timeline)


def copied(state):
    return msgspec.msgpack.decode(msgspec.msgpack.encode(state), type=type(state))


def detection(runs, rounds):
    print("| Cheat | Honest past | Median | Quartiles | Told the size |")
    print("|---|---:|---:|---:|---:|")
    for cheat in CHEATS:
        count = runs // 5 if "targeted_busts" in cheat.acts else runs
        for past in (0, rounds) if cheat.after_a_long_past else (0,):
            times = [*detection_times(cheat, count, past, None)]
            told = median(detection_times(cheat, count, past, told_mixtures(cheat.told)))
            low, middle, high = quantiles(times)
            cells = f"{middle:,.0f} | {low:,.0f}–{high:,.0f} | {told:,.0f}"
            print(f"| {cheat.name} | {past:,} | {cells} |", flush=True)


def is_true_of(world_name, finding):
    """Two of the worlds do void more than is allowed, and to say so is no false alarm."""
    if finding.check != "void_rate":
        return False
    if world_name == "an outage":
        return finding.subject == "all, episode 1"
    return "time out" in world_name


def false_alarms(runs, rounds):
    counts = {name: Counter() for name in HONEST_WORLDS}
    for seed in range(runs):
        name, (always, spell, length) = [*HONEST_WORLDS.items()][seed % len(HONEST_WORLDS)]
        seen = {"crash_share": 0.1, "hashes_recorded": True, "sampled_share": 0.05}
        world = World(f"honest {seed}", **seen | always)
        timeline, usual = world.timeline(), {key: getattr(world, key) for key in spell}
        length = length * rounds // HONEST_ROUNDS
        run(world, timeline, rounds // 2)
        vars(world).update(spell)
        run(world, timeline, length)
        vars(world).update(usual)
        findings = run(world, timeline, rounds // 2 - length)
        counts[name]["runs"] += 1
        print(f"run {seed + 1} of {runs}", end="\r", file=sys.stderr)
        for finding in findings:
            counts[name][is_true_of(name, finding)] += 1
            if not is_true_of(name, finding):
                print(f"False alarm in run {seed} ({name}): {message_of(finding)}", flush=True)
    print("| World | Runs | False alarms | True `void_rate` findings |\n|---|---:|---:|---:|")
    for name, count in counts.items():
        print(f"| {name} | {count['runs']} | {count[False]} | {count[True]} |")


def speed(runs, count):
    for game, crash_share in (("Mines", 0), ("Crash", 1)):
        rounds = World(crash_share=crash_share).rounds(count)
        costs = []
        for _ in range(min(runs, 3)):
            began = time.process_time()
            Timeline(SignalSettings(), steps_of).advance(rounds)
            costs.append((time.process_time() - began) / len(rounds))
        print(f"{game}: {min(costs) * 1e6:.1f} µs of CPU a round")


if __name__ == "__main__":
    parts = {"detection": detection, "false-alarms": false_alarms, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=HONEST_ROUNDS, help="in an honest history")
    arguments = parser.parse_args()
    parts[arguments.part](arguments.runs, arguments.rounds)
