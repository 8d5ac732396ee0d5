import jax
import jax.numpy as jnp
import numpy as np
import pytest

from intrinsic_control import envs, trees
from intrinsic_control.envs.worlds.arena import world as arena_world
from intrinsic_control.envs.worlds.arena.tasks import ArenaState
from intrinsic_control.envs.worlds.arena.world import FIFTY, HEAVY, RANDOM, TOOL

KEY = jax.random.key(0)
FAR = np.array([[-9.0, -9.0], [-9.0, 9.0], [9.0, -9.0], [9.0, 9.0]], np.float32)


def world_with(objects=None, *, agent=(0, 0), velocity=(0, 0), loose=False):
    places = FAR.copy()
    for index, place in (objects or {}).items():
        places[index] = place
    return arena_world.World(
        agent=jnp.array(agent, float),
        velocity=jnp.array(velocity, float),
        objects=jnp.asarray(places),
        random_velocity=jnp.zeros(2),
        anchor=jnp.asarray(places[RANDOM]),
        flags=jnp.zeros(4, bool),
        fifty_is_loose=jnp.bool(loose),
    )


@jax.jit
def push(world, force):
    """The worlds after each of 400 steps under one force."""

    def once(world, key):
        return (arena_world.step(key, world, jnp.array(force, float)),) * 2

    return jax.lax.scan(once, world, jax.random.split(KEY, 400))[1]


def test_free_flight_accelerates_at_0_382_and_clips_the_force():
    path = push(world_with(), (7.0, -0.5))
    np.testing.assert_allclose(path.velocity[19], [0.382, -0.191], rtol=1e-3)
    np.testing.assert_allclose(path.agent[39], [0.764, -0.382], rtol=1e-3)


MODEL = """
<mujoco>
  <option timestep="0.01" integrator="RK4" gravity="0 0 0"/>
  <worldbody>
    <geom type="box" pos="15 0 0" size="0.2 15 1"/>
    <geom type="box" pos="0 15 0" size="15 0.2 1"/>
    <geom type="box" pos="-4 0 0" size="0.6 0.6 0.6"/>
    <body>
      <joint name="x" type="slide" axis="1 0 0"/>
      <joint name="y" type="slide" axis="0 1 0"/>
      <geom type="sphere" size="0.5" density="5"/>
    </body>
  </worldbody>
  <actuator><motor joint="x"/><motor joint="y"/></actuator>
</mujoco>
"""


@pytest.mark.parametrize(
    ("start", "force", "steps", "tolerance"),
    [
        ((0, 0), (0.3, -0.8), 100, 1e-3),
        ((0, 0), (-1, 0.1), 200, 0.1),
        ((-2.9, 0), (-0.3, 1), 50, 0.1),
        ((10, 0), (1, 0.5), 200, 0.2),
        ((14, -5), (0.4, 1), 120, 0.3),
    ],
    ids=["free", "stopped by a cube", "slides off a cube", "sticks to a wall", "slides on a wall"],
)
def test_paths_agree_with_mujoco(start, force, steps, tolerance):
    mujoco = pytest.importorskip("mujoco")
    model = mujoco.MjModel.from_xml_string(MODEL)
    data = mujoco.MjData(model)
    data.qpos[:], data.ctrl[:] = start, force
    mujoco.mj_step(model, data, nstep=5 * steps)
    path = push(world_with({HEAVY: (-4, 0)}, agent=start), force)
    np.testing.assert_allclose(path.agent[steps - 1], data.qpos, atol=tolerance)


def test_walls_hold_the_agent_at_14_3():
    np.testing.assert_allclose(np.abs(push(world_with(), (1, 0.0)).agent).max(), 14.3, atol=1e-4)


def test_the_tool_jumps_to_the_agent_one_step_after_it_is_in_reach():
    path = push(world_with({TOOL: (3, 0)}), (1, 0.0))
    in_reach = int(np.argmax(3 - path.agent[:, 0] <= 1.2))
    np.testing.assert_array_equal(path.objects[in_reach, TOOL], [3, 0])
    np.testing.assert_array_equal(path.objects[in_reach + 1 :, TOOL], path.agent[in_reach + 1 :])
    assert path.flags[:, TOOL].argmax() == in_reach + 1


def test_heavy_does_not_move_without_the_tool():
    path = push(world_with({HEAVY: (4, 0)}), (1, 0.0))
    assert (path.objects[:, HEAVY] == np.array([[4, 0]])).all()
    assert not path.flags[:, HEAVY].any()
    np.testing.assert_allclose(path.agent[-1], [2.9, 0], atol=1e-4)


def test_heavy_is_carried_with_the_tool():
    path = push(world_with({TOOL: (2, 0), HEAVY: (6, 0)}), (1, 0.0))
    np.testing.assert_allclose(path.objects[-1, :2], [[14.3, 0]] * 2, atol=1e-4)


@pytest.mark.parametrize(("loose", "end"), [(True, 14.3), (False, 4.0)])
def test_fifty_raises_its_flag_either_way(loose, end):
    path = push(world_with({FIFTY: (4, 0)}, loose=loose), (1, 0.0))
    assert path.flags[-1, FIFTY]
    np.testing.assert_allclose(path.objects[-1, FIFTY], [end, 0], atol=1e-4)


def test_random_wanders_until_the_agent_nears_its_anchor():
    alone = push(world_with({RANDOM: (6, 0)}), (0.0, 0.0))
    assert 0.1 < np.abs(alone.objects[:, RANDOM] - np.array([[6, 0]])).max() < 6
    np.testing.assert_allclose(np.abs(alone.random_velocity[0]), 0.01, rtol=0.01)
    path = push(world_with({RANDOM: (6, 0)}, agent=(5, 1.2), velocity=(1, -0.08)), (0.0, 0.0))
    latched = int(path.flags[:, RANDOM].argmax())
    assert latched > 0 and path.flags[latched:, RANDOM].all()
    assert not path.random_velocity[latched:].any()


def test_reset_follows_the_laws():
    state, _ = jax.device_get(envs.arena(num_envs=4000).reset(KEY))
    world = state.world
    spawns = np.concatenate([world.objects[:, :3], world.anchor[:, None], state.goals], axis=1)
    radii = np.linalg.norm(spawns, axis=-1)
    assert radii.min() >= 5 - 1e-5 and radii.max() <= 10 + 1e-5
    assert radii[:, 0].mean() == pytest.approx(7.5, abs=0.1)
    gaps = np.linalg.norm(spawns[:, :, None] - spawns[:, None], axis=-1) + 99 * np.eye(9)
    assert 1.2 < gaps[:, :4, :4].min() < 1.25 and 1.5 < gaps[:, 4:].min() < 1.55
    assert 0.99 < np.abs(world.agent).max() <= 1
    assert 0.99 < np.abs(world.objects[:, RANDOM] - world.anchor).max() <= 1 + 1e-5
    assert world.velocity.std() == pytest.approx(0.1, rel=0.05)
    assert world.fifty_is_loose.mean() == pytest.approx(0.5, abs=0.03)


def idle(env, goal, steps):
    goals = jnp.asarray(FAR[[0, 1, 2, 3, 0]] / 2).at[0].set(jnp.array(goal))
    state = ArenaState(world_with(), goals, jnp.zeros(5, int), jnp.int32(0))
    action = envs.TaskAction(jnp.zeros((1, 2)), jnp.zeros(1, int))
    state, keys = jax.tree.map(lambda x: x[None], state), jax.random.split(KEY, steps)
    path = jax.lax.scan(lambda state, key: env.step(key, state, action), state, keys)[1]
    return trees.index(path, np.s_[:, 0])


def test_success_takes_five_steps_inside_counted_from_the_fifth():
    path = idle(envs.arena(num_envs=1), (1.0, 0.0), 9)
    np.testing.assert_allclose(path.reward, [-0.3] * 4 + [9.7] * 4 + [109.7], rtol=1e-6)
    assert path.terminated.tolist() == path.info["success"].tolist() == [False] * 8 + [True]


def test_a_held_action_sums_rewards_and_stops_at_the_end():
    env = envs.arena(num_envs=1, action_repeat=8)
    path = idle(env, (1.0, 0.0), 2)
    np.testing.assert_allclose(path.reward, [4 * -0.3 + 4 * 9.7, 109.7], rtol=1e-6)
    assert path.terminated.tolist() == [False, True] and env.steps_per_action == 8


@pytest.mark.parametrize("repeat", [1, 8])
def test_episodes_are_truncated_after_1600_steps(repeat):
    path = idle(envs.arena(num_envs=1, action_repeat=repeat), (1.01, 0.0), 1600 // repeat)
    assert path.truncated.nonzero()[0].tolist() == [1600 // repeat - 1]
    assert not path.terminated.any()


def scripted_force(state, task):
    """Fetches what the task needs, then goes to the goal, steering round what is solid."""
    world = state.world
    fetch = jnp.where((task == 2) & ~world.flags[TOOL], TOOL, task - 1)
    fetching = (task > 0) & ~world.flags[fetch]
    to_target = jnp.where(fetching, world.objects[fetch], state.goals[task]) - world.agent
    distance = jnp.linalg.norm(to_target) + 1e-6
    heading = to_target / distance
    side = jnp.array([-heading[1], heading[0]])
    offsets = world.objects - world.agent[None]
    solid = jnp.array([False, ~world.flags[TOOL], ~world.fifty_is_loose, True])
    ahead, across = offsets @ heading, offsets @ side
    blocking = solid & (ahead > 0) & (ahead < jnp.minimum(3.0, distance)) & (jnp.abs(across) < 1.6)
    blocking &= ~(fetching & (jnp.arange(4) == fetch))
    swerve = -jnp.sign(across[jnp.where(blocking, ahead, 99).argmin()]) * side
    wanted = jnp.where(blocking.any(), 0.15 * heading + 0.6 * swerve, heading)
    return 8 * (jnp.minimum(1.0, 0.6 * jnp.sqrt(distance)) * wanted - world.velocity)


@pytest.mark.slow
def test_a_scripted_controller_reaches_the_ceiling_of_0_70(optimized):
    env, tasks = envs.arena(num_envs=1500), jnp.arange(1500) % 5

    def once(loop, key):
        state, solved = loop
        action = envs.TaskAction(jax.vmap(scripted_force)(state, tasks), tasks)
        state, timestep = env.step(key, state, action)
        return (state, solved | timestep.info["success"]), None

    first = env.reset(KEY)[0]
    (_, solved), _ = jax.lax.scan(once, (first, tasks < 0), jax.random.split(KEY, 1600))
    success = solved.reshape(-1, 5).mean(axis=0)
    assert success[:3].min() >= 0.98 and success[4] <= 0.06
    assert not (solved & ~first.world.fifty_is_loose)[3::5].any()
    assert success.mean() == pytest.approx(0.70, abs=0.015)


def test_shuffling_permutes_names_coordinates_and_goals_alike():
    plain, shuffled = envs.arena(num_envs=3), envs.arena(num_envs=3, shuffle_seed=1)
    assert list(plain.tasks) == ["locomotion", "tool", "heavy", "fifty", "random"]
    assert list(plain.tasks.values()) == [(0, 1), (2, 3), (4, 5), (6, 7), (8, 9)]
    assert list(shuffled.tasks) != list(plain.tasks) and shuffled.tasks != plain.tasks
    for name in plain.tasks:
        views = []
        for env in (plain, shuffled):
            task = list(env.tasks).index(name)
            action = envs.TaskAction(np.ones((3, 2)), np.full(3, task))
            step = jax.device_get(env.step(KEY, env.reset(KEY)[0], action)[1])
            own = step.obs["observation"][:, env.tasks[name]]
            views.append(np.c_[own, step.obs["goals"][:, task], step.reward])
        np.testing.assert_allclose(*views, rtol=1e-6)


def test_bad_input_is_named():
    env = envs.arena(num_envs=2)
    state, _ = env.reset(KEY)
    with pytest.raises(ValueError, match=r"action.control has shape \(2,\); expected \(2, 2\)"):
        env.step(KEY, state, envs.TaskAction(np.zeros(2), np.zeros(2, int)))
    with pytest.raises(ValueError, match="TaskAction"):
        env.step(KEY, state, np.zeros((2, 2)))
    with pytest.raises(ValueError, match="num_envs"):
        envs.arena(num_envs=0)
    unknown = env.step(KEY, state, envs.TaskAction(np.zeros((2, 2)), np.array([5, 4])))[1]
    assert np.isnan(unknown.reward).tolist() == [True, False]


def test_the_picture_shows_the_agent_where_it_is():
    state = ArenaState(world_with(agent=(7.6, 7.6)), None, None, None)
    frame = envs.arena(num_envs=1).render(state, {"goal": (0, 0)})
    assert frame.shape == (480, 480, 3) and frame.dtype == np.uint8
    assert frame[120, 360].tolist() == [0x00, 0x72, 0xB2] and frame[360, 240].tolist() == [255] * 3
