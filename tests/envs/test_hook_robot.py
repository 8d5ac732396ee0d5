import functools

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from intrinsic_control import envs, trees
from intrinsic_control.envs.worlds import mujoco_physics
from intrinsic_control.envs.worlds.hook import tasks as hook_tasks
from intrinsic_control.envs.worlds.hook import world as hook_world

KEY = jax.random.key(0)
GRIPPER, HOOK, BOX = range(3)


@functools.cache
def robot(num_envs=40):
    return envs.hook_robot(num_envs=num_envs)


def play(controller, task, num_envs=40):
    """One episode of `controller(time, positions, goal, first positions)`: states and success."""
    env = robot(num_envs)
    start, _ = env.reset(KEY)
    first = jax.vmap(lambda world: world.positions)(start.world)

    def once(state, time):
        positions = jax.vmap(lambda world: world.positions)(state.world)
        control = jax.vmap(controller, (None, 0, 0, 0))(
            time, positions, state.goals[:, task], first
        )
        after, step = env.step(KEY, state, envs.TaskAction(control, jnp.full(num_envs, task)))
        return after, (state, step)

    states, steps = jax.lax.scan(once, start, jnp.arange(150))[1]
    assert steps.truncated[-1].all() and not steps.done[:-1].any()
    np.testing.assert_array_equal(steps.reward, steps.info["success"] - 1.0)
    return states, np.asarray(steps.info["success"])


def towards(target, gripper, fingers, speed=1.0):
    return jnp.append(jnp.clip((target - gripper) / 0.05, -speed, speed), fingers)


def with_hook(task, *, grip=-1.0, lift=0.0):
    """Moves over the hook, comes down, closes the fingers, and drags until `task` is solved."""

    def controller(time, positions, goal, first):
        gripper, hook = positions[GRIPPER], positions[HOOK]
        drag = (goal - positions[task]) * jnp.array([1, task == HOOK, 0])
        moves = [
            towards(hook + jnp.array([0, 0, 0.08]), gripper, 1.0),
            towards(hook, gripper, 1.0),
            towards(hook, gripper, grip),
            towards((gripper + drag).at[2].set(0.42 + lift), gripper, grip, speed=0.4),
        ]
        return jnp.stack(moves)[jnp.searchsorted(jnp.array([12, 20, 24]), time)]

    return controller


@pytest.mark.parametrize("task", [HOOK, BOX])
def test_a_script_solves_the_goals_with_the_hook(task):
    assert play(with_hook(task), task)[1][-1].mean() >= 0.9


def test_the_grasp_is_by_contact():
    states, success = play(with_hook(BOX, grip=1.0), BOX)
    hook = states.world.qpos[..., 12:15]
    assert not success.any() and np.abs(hook[-1] - hook[0]).max() < 0.01
    held = play(with_hook(BOX, lift=0.05), BOX)[0].world.qpos[-1, :, 14]
    assert np.median(held) > 0.45


def test_the_gripper_alone_cannot_reach_the_box():
    def lunge(time, positions, goal, first):
        height = jnp.where(time < 20, 0.1, 0.0)
        return towards(first[BOX].at[2].add(height), positions[GRIPPER], jnp.sin(time / 3))

    states, success = play(lunge, BOX)
    qpos = np.asarray(states.world.qpos)
    assert np.abs(qpos[-1, :, 1] - qpos[0, :, 6]).max() < 0.07  # It did line up with the box.
    # The palm's and the box's half-sizes are 0.025.
    assert qpos[..., 0].max() + 0.025 < hook_world.HOME[0] + 0.3 - 0.025 + 0.002
    assert not success.any()


def test_doing_nothing_solves_no_box_goal_and_few_hook_goals():
    def still(time, positions, goal, first):
        return jnp.zeros(4)

    states, success = play(still, BOX)
    assert not success.any()
    assert np.abs(states.world.qpos[-1, :, 5:] - states.world.qpos[0, :, 5:]).max() < 1e-3
    state = envs.hook_robot(num_envs=4000).reset(KEY)[0]
    positions = jax.vmap(lambda world: world.positions)(state.world)
    near = np.linalg.norm(positions - state.goals, axis=-1) <= 0.05
    assert near[:, HOOK].mean() == pytest.approx(np.pi * 0.05**2 / 0.3**2, abs=0.015)
    assert not near[:, BOX].any()
    assert (positions[:, BOX, 0] > hook_world.HOME[0] + 0.3).all()


def test_gripper_goals_count_from_the_fifth_step():
    success = play(lambda time, at, goal, first: towards(goal, at[GRIPPER], 0.0), GRIPPER)[1]
    assert not success[:4].any() and success[4].any() and success[-1].all()


def test_the_batched_step_is_mujocos_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo logs the NaN to a file.
    model, world = hook_world.model(), hook_world.reset(KEY)
    targets = np.float32([[1.36, 0.75, 0.5, 0.05, 0.05], [1.3, 0.7, 0.55, 0, 0]])
    step = mujoco_physics.simulator(model, substeps=hook_world.SUBSTEPS)
    qpos, qvel = jax.vmap(step, (None, None, 0))(*world, targets)
    for row, target in enumerate(targets):
        data = mujoco.MjData(model)
        data.qpos[:], data.ctrl[:] = world.qpos, target
        mujoco.mj_step(model, data, hook_world.SUBSTEPS)
        assert data.time == pytest.approx(0.04)
        np.testing.assert_allclose(qpos[row], data.qpos, atol=1e-6)
        np.testing.assert_allclose(qvel[row], data.qvel, atol=1e-5)
    assert np.isnan(step(*world, np.full(5, np.nan, np.float32))[0]).all()


def test_the_observation_names_its_coordinates():
    turn = Rotation.from_euler("xyz", [0.1, -0.2, 0.7]).as_quat(scalar_first=True)
    world = hook_world.reset(KEY)
    world = world._replace(qpos=world.qpos.at[15:].set(turn), qvel=jnp.arange(17.0))
    seen = dict(zip(hook_world.COORDINATES, hook_world.observe(world).tolist(), strict=True))
    assert len(seen) == 40
    assert [seen[f"hook angle {axis}"] for axis in "xyz"] == pytest.approx([0.1, -0.2, 0.7], 1e-4)
    assert seen["hook-gripper y"] == pytest.approx(seen["hook y"] - seen["gripper y"], abs=1e-6)
    assert seen["box speed x"] == pytest.approx(0.04 * 5)
    for name, places in hook_tasks.TASKS.items():
        assert [hook_world.COORDINATES[i] for i in places] == [f"{name} {a}" for a in "xyz"]


def test_a_shuffle_changes_only_the_order():
    plain, shuffled = robot(2), envs.hook_robot(num_envs=2, shuffle_seed=3)
    assert list(shuffled.tasks) != list(plain.tasks)
    seen, mixed = (env.reset(KEY)[1].obs for env in (plain, shuffled))
    for task, (name, places) in enumerate(shuffled.tasks.items()):
        own = list(plain.tasks).index(name)
        np.testing.assert_array_equal(mixed["goals"][:, task], seen["goals"][:, own])
        np.testing.assert_array_equal(
            mixed["observation"][:, places], seen["observation"][:, plain.tasks[name]]
        )
        np.testing.assert_array_equal(shuffled.sample_goal(KEY, task), plain.sample_goal(KEY, own))


def test_it_renders_without_a_display():
    state = trees.index(robot(2).reset(KEY)[0], 0)
    plain, marked = (robot(2).render(state, points) for points in ({}, {"goal": state.goals[BOX]}))
    assert plain.shape == (360, 480, 3) and plain.dtype == np.uint8
    orange = (plain[..., 0] > 150) & (plain[..., 2] < 10)
    assert orange.sum() > 1000 and (plain != marked).any()
