"""Warm starts, films, what episodes report, and comparisons."""

import dataclasses
import json
import os
import sys

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from PIL import Image

from intrinsic_control import agents, bonuses, envs, experiment, learners, networks, options, report
from intrinsic_control._core import trees
from intrinsic_control.envs.adapters.tally import Tally
from intrinsic_control.experiment.analysis import palette
from intrinsic_control.types import Agent, Box, Discrete, Policy


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config(experiment.TaskConfig):
    env: str = "FourRooms"
    num_envs: int = 2
    steps: int = 32
    goals: int = 3
    rate: float = 0.01


def two_levels(config, env):
    rate = optax.linear_schedule(config.rate, config.rate, 10)
    replay = agents.Replay(batch_size=4, capacity=64)

    def level(count, **settings):
        dqn = learners.dqn(networks.mlp((), count), optax.adam(rate))
        return agents.level(dqn, replay=replay, **settings)

    return agents.hierarchy(
        level(config.goals, terminate=options.after(2)), level(4, unroll_length=4)
    )


def train(out, **settings):
    config = Config(out=out, **settings)
    env = config.make_env()
    return experiment.run(config, env, lambda own: two_levels(own, env))


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return train(tmp_path_factory.mktemp("source"), seed=7)


def test_a_warm_start_takes_all_that_was_learned_but_its_schedules(source, tmp_path):
    runs = train(tmp_path, init_from=source.folder.path, rate=0.0, steps=8, num_seeds=2)
    before, after = trees.named(source.state), trees.named(trees.index(runs.state, 1))
    for name in (x for x in before if x.startswith("params") and x.endswith(("kernel", "bias"))):
        np.testing.assert_array_equal(after[name], before[name])
    assert after["agent_state/worker/buffer/steps"] == 16 + 4 and after["iteration"] == 1
    counts = [
        after[x] for x in after if x.startswith("agent_state/worker") and x.endswith("/count")
    ]
    assert {1, 5} <= set(map(int, counts))  # The schedule's, and Adam's.


def test_a_warm_start_has_its_own_hyperparameters_and_a_fresh_fading_bonus(tmp_path):
    env = envs.four_rooms(num_envs=2)
    fading = bonuses.scheduled(bonuses.stateless(lambda _: 1.0), optax.linear_schedule(1, 0, 4))

    def begun(rate, out, **settings):
        a2c = learners.a2c(optax.inject_hyperparams(optax.sgd)(rate))
        policy = networks.mlp_policy(env.action_spec)
        agent = agents.flat(policy, a2c, bonus=fading, unroll_length=2)
        return experiment.run(experiment.RunConfig(steps=4, out=out, **settings), env, agent)

    source = begun(0.1, tmp_path / "a")
    run = begun(0.0, tmp_path / "b", init_from=tmp_path / "a")
    np.testing.assert_equal(*(jax.device_get(x.state.params) for x in (source, run)))
    assert [x for name, x in run.folder.metrics()[0].items() if name.endswith("weight")] == [1]


def test_what_does_not_fit_is_named_and_replay_stays_with_its_task(source, tmp_path, capsys):
    changed = {"goals": 5, "env_options": ("max_steps=9",), "rate": 0.0, "steps": 8}
    run = train(tmp_path, init_from=source.folder.path, init_level="Worker", **changed)
    said = "".join(capsys.readouterr()).replace("\n", " ")
    assert "kernel has shape (107, 4) there, and (109, 4) here" in said and "manager" not in said
    assert (
        "starts empty, as env_options differs" in said
        and run.state.agent_state.worker.buffer.steps == 4
    )
    biases = (trees.named(x.state.params["worker"]) for x in (source, run))
    old, new = ([y for name, y in x.items() if name.endswith("bias")] for x in biases)
    assert np.any(old) and np.array_equal(old, new)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"init_level": "boss"}, "choose from manager, worker"),
        ({"init_from": "nowhere"}, "holds no readable run.json"),
    ],
)
def test_a_warm_start_that_cannot_be_leaves_nothing(source, tmp_path, settings, message):
    with pytest.raises(ValueError, match=message):
        train(tmp_path / "new", **{"init_from": source.folder.path} | settings)
    assert not (tmp_path / "new").exists()


def test_a_film_shows_the_world_and_the_options_colour(source):
    train(source.folder.path, seed=7, draw=True, figure_format="PDF", figure_size=(3, 2))
    with Image.open(source.folder.path / "play.gif") as film:
        assert film.n_frames > 60
        picture = np.asarray(film.convert("RGB"), int)
    paints = [[*bytes.fromhex(palette.colour(x)[1:])] for x in range(3)]
    assert min(np.abs(picture[-19:] - x).sum(2).min() for x in paints) < 80
    assert np.abs(picture[:-40] - (213, 94, 0)).sum(2).min() < 20  # The goal.
    assert b"/MediaBox [ 0 0 216 144 ]" in (source.folder.path / "curves.pdf").read_bytes()


def idle(action):
    policy = Policy(
        lambda *_: {},
        lambda *_: (),
        lambda _, __, x, seen: (x, jnp.full(len(seen.reward), action), ()),
    )
    return Agent(policy, lambda *_: (), lambda _, state, params, __: (state, params, {}), 3)


def test_what_an_episode_reports_at_its_end_reaches_the_metrics(tmp_path):
    def step(key, time, action):
        info = {"rooms": time + 1, "found": jnp.array([True, time < 1]), "lost": jnp.nan}
        return time + 1, envs.Outcome(0.0, time == 3, False, info)

    specs = {"observation_spec": Box(()), "action_spec": Discrete(1), "num_envs": 2}
    env = envs.from_functions(reset=lambda key: 0, step=step, observe=jnp.float32, **specs)
    run = experiment.run(experiment.RunConfig(steps=12, report_every=6, out=tmp_path), env, idle(0))
    first, second = ({x: row[x] for x in row if "info" in x} for row in run.folder.metrics())
    assert second == {"info/rooms": 4, "info/found/0": 1, "info/found/1": 0, "info/lost": None}
    assert set(first.values()) == {None} and run.summary["info/rooms"] == 4


class Telling(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(1)
    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        end = {"is_success": True, "achievements": {"wood": 2}, "rooms": {4, 9}, "name": "text"}
        return 0, 0.0, self.time == 2, False, end if self.time == 2 else {}

    def render(self):
        return np.full((8, 8, 3), 100 * self.time, np.uint8) if self.render_mode else None


def test_a_gymnasium_environment_is_heard_and_filmed_unasked(tmp_path):
    env = envs.from_gymnasium(Telling, num_envs=2, seed=0)
    run = experiment.run(experiment.RunConfig(steps=6, out=tmp_path), env, idle(0))
    told = {name: x for name, x in run.summary.items() if "info" in name}
    assert told == {"info/is_success": 1, "info/achievements/wood": 2, "info/rooms": 2}
    experiment.run(experiment.RunConfig.stored(tmp_path, draw=True), env, idle(0))
    with Image.open(tmp_path / "play.gif") as film:
        film.seek(1)
        assert film.convert("L").getpixel((5, 5)) == pytest.approx(100, abs=4)


def test_an_episode_that_does_not_mention_a_success_had_none():
    tally = Tally(1)
    for info in ({"success": jnp.bool(True)}, {}, {}, {"frame": np.ones(3)}):
        tally.add(0, info)
    assert tally.take() == [{"success": 0.25}] and tally.take() == [{}]


def test_named_alternatives_are_trained_in_turn_and_drawn_together(tmp_path, monkeypatch):
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Choosing(experiment.RunConfig):
        side: str = "up"
        scale: float = 1.0

    def main(config):
        def step(key, state, action):
            return state, envs.Outcome(action, True, False, {})

        specs = {"observation_spec": Box(()), "action_spec": Box(()), "num_envs": 1}
        env = envs.from_functions(reset=lambda key: 0.0, step=step, observe=jnp.float32, **specs)
        experiment.run(config, env, lambda own: idle(own.scale * len(own.side)))

    def command(*flags):
        monkeypatch.setattr(sys, "argv", ["script", "--out", str(tmp_path / "all"), *flags])
        experiment.command_line(main, Choosing)

    command("--sweep", "side=up,../left", "scale=1,10", "--steps", "3")
    command("--steps", "6")
    found = {
        x.group: x.iqm for x in experiment.learning_curves([tmp_path / "all"]) if x.env_steps == 6
    }
    assert found == {
        f"scale={scale}, side={side}": scale * len(side)
        for side in ("up", "../left")
        for scale in (1.0, 10.0)
    }
    assert (tmp_path / "all/curves.png").exists() and os.listdir(tmp_path) == ["all"]
    report.main((tmp_path / "all",), out=tmp_path / "fig.svg", labels=(*"abc", "$d"), title="Sides")
    assert all(f"<!-- {x} -->" in (tmp_path / "fig.svg").read_text() for x in ("$d", "Sides"))
    with pytest.raises(ValueError, match="cannot be swept"):
        Config(sweep=("env=a.py:f,b.py:g",))


def test_reports_reach_wandb_offline(tmp_path, monkeypatch):
    wandb = pytest.importorskip("wandb")
    variables = {"MODE": "offline", "ERROR_REPORTING": "false", "SILENT": "true"}
    variables |= dict.fromkeys(["CACHE_DIR", "CONFIG_DIR", "DATA_DIR"], str(tmp_path / "home"))
    for name, value in variables.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    env, config = envs.four_rooms(num_envs=2, max_steps=1), experiment.RunConfig
    experiment.run(config(steps=12, report_every=6, out=tmp_path / "a"), env, idle(0))
    experiment.run(config.stored(tmp_path / "a", wandb="mazes"), env, idle(0))
    experiment.run(config.stored(tmp_path / "a", steps=24), env, idle(0))
    experiment.run(config.stored(tmp_path / "a", steps=30, wandb="mazes"), env, idle(0))
    wandb.teardown()
    logs = [*(tmp_path / "a/wandb").glob("offline-run-*/*.wandb")]
    assert {x.name for x in logs} == {
        f"run-{json.loads((tmp_path / 'a/wandb.json').read_text())['mazes']['id']}.wandb"
    }
    sent = b"".join(x.read_bytes() for x in logs)
    assert b"mazes" in sent and sent.count(b"episode_return") >= 5
