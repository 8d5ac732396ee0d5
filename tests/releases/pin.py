"""Stores what a release writes, for `test_stored.py` to open with every later one.

    PYTHONPATH=CHECKOUT python tests/releases/pin.py CHECKOUT tests/releases/format_N [NAME...]

Beside each run folder and bonus archive goes what that release computed from it next.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from gymnasium import spaces

from intrinsic_control import bonuses, interop, networks
from intrinsic_control.envs.spaces import to_spec
from intrinsic_control.types import Discrete

REPLAY = "--hidden 8 --batch-size 8 --capacity 400 --warmup 32 --updates 2 --num-envs 2"
REPLAY += " --evaluation-episodes 2"
PPO = "--hidden 4 --num-envs 4 --unroll-length 16"
# The steps that are stored, and the command.
RUNS = {
    "planning": (1280, "control_what_you_can --evaluation-episodes 1"),
    "planning_robot": (160, "control_what_you_can --env hook --evaluation-episodes 1"),
    "two_level": (
        64,
        "feature_control --env KeyDoor --width 4 --num-envs 2 --bptt 8 --horizon 2 "
        "--manager-bptt 2 --target-encoder",
    ),
    "flat_discrete": (256, f"curious_ppo --env FrozenLake-misc --bonus re3 {PPO}"),
    "flat_ride": (128, f"curious_ppo --env CartPole-v1 --bonus ride {PPO}"),
    "flat_sweep": (128, f"curious_ppo --env CartPole-v1 --bonus surprise --num-seeds 2 {PPO}"),
    "option_critic": (160, "option_critic --env FrozenLake-misc --num-envs 4"),
    "feudal": (160, "feudal --width 4 --state-size 4 --horizon 2 --num-envs 4"),
    "h_dqn": (1280, "h_dqn"),
    "hiro": (160, f"hiro --env Pendulum-v1 --horizon 2 --manager-updates 1 {REPLAY}"),
    "sac": (160, f"sac --bonus error {REPLAY}"),
    "hindsight_envpool": (160, f"ddpg_her --env FetchReach-v4 {REPLAY}"),
    "treasure": (512, "treasure"),
    "own_agent": (128, "own_agent"),
    "own_spaces": (128, "own_spaces"),
}
SMALL = {"encoder": networks.observation_encoder(4, width=4)}
# The bonus, the observation space, and other settings.
BONUSES = {
    "vector": (lambda: "rnd", spaces.Box(10_000, 10_010, (3,)), {}),
    "ride": (lambda: bonuses.ride(Discrete(2), width=4), spaces.Box(0, 3, (1,)), {}),
    "e3b": (lambda: bonuses.e3b(Discrete(2), width=4), spaces.Box(0, 10, (1,)), {}),
    "planes": (
        lambda: bonuses.rnd(**SMALL),
        spaces.Box(0, 255, (4, 16, 16), np.uint8),
        {"channels": "first"},
    ),
    "colour_stack": (
        lambda: bonuses.rnd(**SMALL),
        spaces.Box(0, 255, (2, 16, 16, 3), np.uint8),
        {},
    ),
    "planes_stack": (
        lambda: bonuses.rnd(**SMALL),
        spaces.Box(0, 255, (2, 3, 16, 16), np.uint8),
        {"channels": "first"},
    ),
    "categories": (
        lambda: "hashed-counts",
        spaces.Tuple(
            [spaces.Discrete(3), spaces.Discrete(3, start=5), spaces.MultiDiscrete([2, 3])]
        ),
        {},
    ),
    "multi_discrete_actions": (
        lambda: bonuses.icm(to_spec(ACTIONS["multi_discrete_actions"]), width=4, **SMALL),
        spaces.Box(0, 10, (3,)),
        {},
    ),
}
ACTIONS = dict.fromkeys(BONUSES, spaces.Discrete(2))
ACTIONS["multi_discrete_actions"] = spaces.MultiDiscrete([3, 4])


def script(checkout, name):
    own = Path(__file__).with_name(f"{name}.py")
    return str(own if own.exists() else Path(checkout, "examples", f"{name}.py").resolve())


def make_bonus(name):
    make, space, settings = BONUSES[name]
    return interop.NumpyBonus(make(), space, ACTIONS[name], num_envs=4, **settings)


def bonus_steps(name, seed):
    """64 steps of 4 environments, from a generator whose stream never changes."""
    random = np.random.RandomState(seed)

    def draw(space):
        if isinstance(space, spaces.Tuple):
            return tuple(map(draw, space))
        if isinstance(space, spaces.Box):
            low, high = space.low, space.high
        else:
            low, high = space.start, space.start + getattr(space, "nvec", getattr(space, "n", 0))
        return random.randint(low, high, (64, 4, *space.shape)).astype(space.dtype)

    space = BONUSES[name][1]
    return draw(space), draw(ACTIONS[name]), draw(space), random.rand(64, 4) < 0.1


def go_on(bonus, name):
    """Some scores as the bonus stands, and after one more update."""
    steps = bonus_steps(name, 9)
    before = bonus.score(*steps)[:2].ravel().tolist()
    bonus.update(*steps)
    return before + bonus.score(*steps)[:2].ravel().tolist()


def pin_bonus(name, target):
    bonus = make_bonus(name)
    for seed in range(6):
        bonus.update(*bonus_steps(name, seed))
    bonus.save(target / f"{name}.saved.npz")
    np.savez_compressed(target / f"{name}.npz", **np.load(target / f"{name}.saved.npz"))
    (target / f"{name}.saved.npz").unlink()
    return {"scores": go_on(bonus, name)}


def pin_run(name, checkout, target):
    steps, command = RUNS[name]
    program, *flags = command.split()
    with tempfile.TemporaryDirectory() as scratch:

        def call(*more):
            full = [sys.executable, script(checkout, program), *flags, "--out=run", *more]
            full += [f"--report-every={steps}"]
            return subprocess.run(full, cwd=scratch, check=True, stdout=subprocess.PIPE).stdout

        call(f"--steps={steps}")
        folder = Path(scratch, "run")
        for picture in [*folder.rglob("*.png"), *folder.rglob("*.gif")]:
            picture.unlink()
        shutil.make_archive(str(target / name), "xztar", folder, owner="root", group="root")
        evaluation = json.loads(call("--evaluate"))
        call(f"--steps={2 * steps}")
        rows = min(folder.rglob("metrics.jsonl")).read_bytes().splitlines()
        return {"evaluation": evaluation, "next_row": json.loads(rows[-1])}


if __name__ == "__main__":
    checkout, target = sys.argv[1], Path(sys.argv[2]).resolve()
    for name in sys.argv[3:] or [*BONUSES, *RUNS]:
        found = pin_run(name, checkout, target) if name in RUNS else pin_bonus(name, target)
        (target / f"{name}.json").write_text(json.dumps(found) + "\n")
