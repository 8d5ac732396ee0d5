"""The scripts for continuous control learn small tasks, and refuse those that they cannot do."""

import jax
import pytest

SMALL = "--hidden 64 64 --batch-size 64 --capacity 30000"


def test_sac_swings_up_the_pendulum(run):
    summary = run(f"sac --steps 12000 --bonus error --bonus-weight 0.01 {SMALL}").summary()
    assert summary["episode_return"] > -300  # Random actions score about −1,200.


@pytest.mark.slow
def test_ddpg_with_hindsight_learns_to_reach(run):
    flags = "--env FetchReach-v4 --steps 4000 --evaluation-episodes 4 --warmup 400"
    assert run(f"ddpg_her {flags} {SMALL}").summary()["success"] >= 0.8


@pytest.mark.slow
def test_hiro_learns_the_maze(run):
    summary = run("hiro --steps 80000 --hidden 64 64 --capacity 80000").summary()
    assert summary["success"] >= 0.6


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("sac --env CartPole-v1", "continuous actions"),
        ("hiro --env CartPole-v1", "continuous actions"),
        ("ddpg_her --env CartPole-v1", "continuous actions"),
        ("ddpg_her --env Pendulum-v1", "needs a task with a goal"),
        ("sac --capacity 100000000000", "GB"),
        ("sac --action-repeat 2", "takes no action_repeat"),
        ("hiro --goal-coordinates 4", "goal_coordinates"),
    ],
)
def test_an_unfit_task_is_refused_before_anything_is_compiled(run, tmp_path, command, message):
    compiled = []

    def note(event, duration, **about):
        compiled.extend([about["fun_name"]] if event.endswith("backend_compile_duration") else [])

    jax.monitoring.register_event_duration_secs_listener(note)
    try:
        with pytest.raises(SystemExit, match=message):
            run(command)
    finally:
        jax.monitoring.unregister_event_duration_listener(note)
    assert not list(tmp_path.iterdir())
    # gymnax runs a few single operations as it builds its spaces.
    assert not {"jit(train)", "jit(reset_batch)", "jit(play)"} & set(compiled)
