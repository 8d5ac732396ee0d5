from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image

from intrinsic_control import envs, experiment, subgoals


@pytest.mark.slow
def test_it_learns_the_shuffled_arena(run, notebook, capsys):
    settings = "--env Arena --shuffle-seed 8 --seed 8 --evaluation-episodes 40 --steps 256000"
    whole = run(f"control_what_you_can {settings} --report-every=64000")
    summary = whole.summary()
    assert summary["competence"] > 0.6 and summary["success"]["heavy"] > 0.7
    assert summary["plans"]["heavy"] == ["locomotion", "tool", "heavy"]
    assert summary["prerequisites"]["heavy"] == [["tool"]]
    assert summary["prerequisites"]["random"] is None
    assert np.median([row["selection"]["random"] for row in whole.metrics()]) < 0.2
    row = whole.metrics()[-1]
    assert 0 < row[f"manager/option_{[*summary['plans']].index('tool')}/use"] < 0.5
    assert sum(summary["practice_steps"].values()) == summary["env_steps"] == 256_000
    pictures = {file.stem for file in whole.path.glob("*.png")}
    assert pictures == {"competence", "practice", "planner", "surprise", "relations"}
    with Image.open(whole.path / "plan.gif") as animation:
        assert animation.n_frames > 20
    notebook("3_inside_a_run", RUN=whole.path)
    assert "locomotion → tool → heavy" in capsys.readouterr().out


@pytest.mark.slow
def test_a_gymnasium_world_with_predicates_and_discrete_actions_needs_no_recipe(run):
    world = f"{Path(__file__).parent / 'chest.py'}:make"
    summary = run(f"control_what_you_can --env {world} --steps 24000 --evaluation-episodes 20")
    summary = summary.summary()
    assert summary["prerequisites"]["chest"] == [["key", "axe"]]
    assert summary["prerequisites"]["statue"] is None and summary["plans"]["statue"] == ["statue"]
    assert summary["success"]["chest"] > 0.8


def test_the_switches_replace_their_parts(benchmark):
    names, env = benchmark("ablations"), envs.arena(num_envs=2)
    switches = {
        "oracle": True,
        "surprise": False,
        "uniform_selector": True,
        "random_subgoals": True,
    }
    parts = names["make_parts"](env, names["Config"](**switches))
    plan = parts.planner.plan(None, parts.planner.init(), parts.space.index("heavy"))
    assert plan.names(parts.space.names) == ["locomotion", "tool", "heavy"]
    np.testing.assert_allclose(parts.selector.probabilities(parts.selector.init()), 0.2)
    state = jax.eval_shape(experiment.trainer(env, parts.agent(env)).init, jax.random.key(0))
    assert "forward_model/loss" not in state.metric_sums and state.params["subgoals"] == ()


@pytest.mark.parametrize("oracle", [False, True])
def test_the_same_parts_fit_the_shuffled_robot(benchmark, oracle):
    names, env = benchmark("ablations"), envs.hook_robot(num_envs=2, shuffle_seed=3)
    parts = names["make_parts"](env, names["Config"](env="Hook", oracle=oracle))
    trainer = experiment.trainer(env, parts.agent(env))
    assert "sac/critic_loss" in jax.eval_shape(trainer.init, jax.random.key(0)).metric_sums
    if oracle:
        obs = env.reset(jax.random.key(0))[1].obs["observation"][0]
        hook, box = map(parts.space.index, ("hook", "box"))
        goal = parts.generator.propose(None, (), subgoals.Request(obs, hook, box, None))
        gap = parts.space.achieved(obs)[hook] - goal
        assert 0 <= gap[0] <= 0.185 and abs(gap[1]) <= 0.1  # Where the crosspiece meets the box.


def test_a_world_of_predicates_keeps_no_relations_between_its_pixels(benchmark):
    tasks = {"bright": lambda obs: obs.max() > 200, "dark": lambda obs: obs.min() < 9}
    env = envs.with_tasks(envs.key_door(num_envs=2), tasks, time_limit=50)
    names = benchmark("ablations")
    agent = names["make_parts"](env, names["Config"](env="objects")).agent(env, capacity=100)
    state = jax.eval_shape(experiment.trainer(env, agent).init, jax.random.key(0))
    assert state.params["subgoals"] == () and "dqn/loss" in state.metric_sums


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--env moon", "no task is called 'moon'"),
        ("--evaluation-episodes 0", "evaluation_episodes must"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(run, tmp_path, capsys, flags, message):
    with pytest.raises(SystemExit) as stopped:
        run(f"control_what_you_can {flags}")
    assert stopped.value.code and message in f"{stopped.value} {capsys.readouterr().err}"
    assert not list(tmp_path.iterdir())
