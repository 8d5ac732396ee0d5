"""What each release stored opens whole, and goes on as it would have with that release."""

import json
import re
import runpy
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from intrinsic_control import experiment, replay, trees
from intrinsic_control.experiment.analysis.curves import numbers
from intrinsic_control.experiment.storage import checkpoints

HERE = Path(__file__).parent
pin = SimpleNamespace(**runpy.run_path(str(HERE / "pin.py")))
SLOW = {"two_level", "planning", "planning_robot", "own_agent", "feudal", "treasure", "ride", "e3b"}
SLOW |= {"flat_ride"}
TIMES = {"wall_seconds", "steps_per_second"}
# What follows from other random draws today, or from a mended fault; it need only be there.
CHANGED = {
    "planning": "competence|success/|episode_return|sac/|forward_model/",
    "planning_robot": "competence|success/|episode_return|sac/|forward_model/",
    "h_dqn": "manager/|worker/",
    "hiro": "manager/|worker/|episode_return",
    "treasure": "option|worker/|episode",  # Its environments now share one selector.
    "own_agent": "worker/worker/(bonus/|policy/)",  # Bonuses now see an episode's last state.
    "hindsight_envpool": "ddpg/|episode|success",  # A simulator goes on with new episodes.
}
# These take other shapes, and are tested by what they go on to compute.
REARRANGED = "/queue/|items/elapsed|items/transition/(reward|terminated)"


def pinned(suffix):
    found = sorted(HERE.glob(f"format_*/*{suffix}"))
    cases = [(file, file.name.removesuffix(suffix)) for file in found]
    ids = [f"{file.parent.name}-{name}" for file, name in cases]
    cases = [pytest.param(*x, marks=[pytest.mark.slow] * (x[1] in SLOW)) for x in cases]
    return pytest.mark.parametrize(("file", "name"), cases, ids=ids)


def assert_same_numbers(found, expected, changed=None):
    found, expected = numbers(found), numbers(expected)
    assert found.keys() >= expected.keys()
    expected = {
        name: x
        for name, x in expected.items()
        if name.split("/")[-1] not in TIMES and not (changed and re.match(changed, name))
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=0.02, abs=1e-4)


def assert_nothing_is_lost(stored, state):
    def values(array):
        return np.asarray(array, np.float32).tobytes()

    kept = set(map(values, trees.named((state.params, state.agent_state)).values()))
    learned = [x for x in stored if re.match("params|agent_state", x)]
    assert not [
        x for x in learned if values(stored[x]) not in kept and not re.search(REARRANGED, x)
    ]


def assert_options_match_their_steps(stored, state):
    """Of two off-policy levels that shared a buffer which has not wrapped, without a discount."""
    count, own = int(stored["agent_state/buffer/steps"]), state.agent_state.manager.buffer
    steps = {x.split("/")[-1]: y[:count] for x, y in stored.items() if "buffer/items" in x}
    for env, open_steps in enumerate(np.asarray(state.actor.carry.elapsed)):
        options = replay.read(own, np.arange(own.steps[env]), env)
        starts = np.flatnonzero(steps["elapsed"][:, env] == 1)
        np.testing.assert_array_equal(np.diff(starts), options.duration)
        np.testing.assert_array_equal(options.obs, steps["obs"][starts[:-1], env])
        np.testing.assert_array_equal(options.action, steps["goal"][starts[:-1], env])
        np.testing.assert_array_equal(options.next_obs, steps["next_obs"][starts[1:] - 1, env])
        earned = [each.sum() for each in np.split(steps["reward"][:, env], starts[1:])[:-1]]
        np.testing.assert_allclose(options.reward, earned, rtol=1e-5)
        assert starts[-1] == count - open_steps
        assert np.all(state.actor.carry.decision.obs[env] == steps["obs"][starts[-1], env])


@pinned(".tar.xz")
def test_a_stored_run_is_evaluated_and_extended(file, name, tmp_path, monkeypatch, capsys, request):
    def call(*flags):  # The settings come from the folder.
        monkeypatch.setattr(sys, "argv", [script, f"--out={tmp_path}", *flags])
        runpy.run_path(script, run_name="__main__")

    if name == "two_level":  # Its evaluation is long.
        request.getfixturevalue("optimized")
    steps, command = pin.RUNS[name]
    script = pin.script(HERE.parents[1], command.split()[0])
    expected = json.loads(file.with_name(f"{name}.json").read_text())
    shutil.unpack_archive(file, tmp_path, filter="data")
    run = experiment.RunFolder(tmp_path).runs()[0]
    rows = run.metrics()

    states, restore = [], experiment.RunFolder.restore
    monkeypatch.setattr(
        experiment.RunFolder, "restore", lambda *x: states.append(restore(*x)) or states[-1]
    )
    call("--evaluate")
    changed = CHANGED.get(name) if name.startswith(("planning", "treasure")) else None
    assert_same_numbers(json.loads(capsys.readouterr().out), expected["evaluation"], changed)
    stored = checkpoints.read(checkpoints.newest_first(tmp_path / "checkpoints")[0], None)[0]
    assert_nothing_is_lost(stored, state := states[0][0])
    if name in ("h_dqn", "hiro"):
        assert_options_match_their_steps(stored, state)
        paid = trees.index(state.agent_state.worker.buffer.items, slice(8))
        reached = paid.next_obs["obs"] == paid.obs["goal"]
        left = -np.linalg.norm(paid.next_obs["goal"], axis=-1)
        np.testing.assert_allclose(paid.reward, left if name == "hiro" else reached, atol=1e-5)

    call(f"--steps={2 * steps}")
    assert run.metrics()[:-1] == rows
    assert_same_numbers(run.metrics()[-1], expected["next_row"], CHANGED.get(name))

    if name == "flat_discrete":  # Saved in today's format, it still reads its states as numbers.
        call(f"--steps={3 * steps}")
        assert run.summary()["env_steps"] == 3 * steps


@pinned(".npz")
def test_a_stored_bonus_scores_and_learns_as_it_did(file, name, tmp_path):
    bonus, again = pin.make_bonus(name), pin.make_bonus(name)
    bonus.load(file)
    bonus.save(tmp_path / "bonus.npz")
    again.load(tmp_path / "bonus.npz")
    expected = json.loads(file.with_name(f"{name}.json").read_text())["scores"]
    for each in (bonus, again):
        np.testing.assert_allclose(pin.go_on(each, name), expected, rtol=2e-3, atol=1e-5)
