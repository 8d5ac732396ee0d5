import os
import sys
from pathlib import Path

import pytest

from intrinsic_control import envs
from intrinsic_control._core.checks import UsageError
from intrinsic_control.envs.adapters import python_file

SOURCE = """
from __future__ import annotations
import dataclasses
from intrinsic_control import envs
import sibling_of_world as sibling

sibling.calls.append("loaded")

@dataclasses.dataclass
class Settings:
    length: int

def chain(*, num_envs, seed, length=3):
    sibling.calls.append(seed)
    return envs.stochastic_chain(num_envs=num_envs, length=Settings(length).length)

def hosted(*, num_envs, seed):
    sibling.calls.append(seed)
    return envs.from_gymnasium("CartPole-v1", num_envs=num_envs, seed=seed)

def tasks(*, num_envs, seed):
    return envs.arena(num_envs=num_envs)

shifted = lambda *, num_envs, seed: hosted(num_envs=num_envs, seed=seed + 1)
nothing = lambda *, num_envs, seed: None
single = lambda *, num_envs, seed: chain(num_envs=1, seed=seed)
seedless = lambda num_envs: None
"""


@pytest.fixture
def calls(tmp_path, monkeypatch):
    """Writes my/world.py below the working directory. Gives what that has noted so far."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("my").mkdir()
    Path("my/world.py").write_text(SOURCE)
    Path("my/sibling_of_world.py").write_text("calls = []")
    yield lambda: sys.modules["sibling_of_world"].calls
    sys.modules.pop("sibling_of_world", None)


def test_a_file_runs_once_and_only_simulators_get_all_seeds(calls):
    env = envs.make("my/world.py:chain", num_envs=2, seed=(3, 4), length=9)
    assert (env.num_envs, env.observation_spec.num_values) == (2, 9)
    envs.make("./my/world.py:hosted", num_envs=2, seed=(5, 6)).close()
    envs.make("my/world.py:chain", num_envs=2, seed=2**32 + 3)
    assert calls()[:-1] == ["loaded", 3, 5, (5, 6)] and 10 < calls()[-1] < 2**32


def test_tasks_are_taken_in_turn_unless_the_agent_chooses(calls):
    plain = envs.make_tasks("my/world.py:tasks", num_envs=1, seed=0, shuffle_seed=None)
    assert envs.make("my/world.py:tasks", num_envs=1, seed=0).task_names == tuple(plain.tasks)
    shuffled = envs.make_tasks("arena", num_envs=1, seed=0, action_repeat=4, shuffle_seed=1)
    assert shuffled.steps_per_action == 4 and list(shuffled.tasks) != list(plain.tasks)
    with pytest.raises(UsageError, match="no tasks to choose from"):
        envs.make_tasks("my/world.py:chain", num_envs=1, seed=0)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("world.py:chain", {}, "world.py cannot be read"),
        ("my/world.py", {}, "as in my/world.py:make_env"),
        ("my.world:chain", {}, "FILE.py:FUNCTION"),
        ("my/world.py:chian", {}, "no function 'chian'; it has chain, hosted"),
        ("my/world.py:nothing", {}, "returned NoneType, not an Env"),
        ("my/world.py:single", {}, "asked for 2 environments, but made 1"),
        ("my/world.py:seedless", {}, "must take the keywords num_envs, seed"),
        ("my/world.py:shifted", {}, "its seed is a tuple"),
        ("my/world.py:chain", {"action_repeat": 2}, "keyword argument 'action_repeat'"),
        ("Chain", {"action_repeat": 2}, "takes no action_repeat; it takes length, max_steps"),
    ],
)
def test_mistakes_take_one_line(calls, name, options, message):
    with pytest.raises(UsageError, match=message) as refusal:
        envs.make(name, num_envs=2, seed=(0, 1), **options)
    assert "\n" not in str(refusal.value)


@pytest.mark.skipif(os.name == "nt", reason="a folder's name cannot hold a colon there")
def test_paths_may_hold_colons(calls):
    Path("my").rename("C: 1")
    assert envs.make("C: 1/world.py:chain", num_envs=2, seed=0).num_envs == 2
    assert python_file.has_moved(r"C:\code\world.py:chain", "C: 1/world.py:chain")
