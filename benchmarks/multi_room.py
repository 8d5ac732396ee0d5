"""MiniGrid's MultiRoom-N6, stepped in JAX. It needs `pip install minigrid`.

In envpool's version, over half of the mazes cannot be solved, and MiniGrid's own takes longer
to step than an agent to learn. Here MiniGrid draws the mazes. Run as a script, this checks every
observation and reward against MiniGrid's, and counts the mazes of each that can be solved.
"""

from collections import Counter, deque
from typing import Any, NamedTuple

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import platformdirs

from intrinsic_control import envs
from intrinsic_control.types import Array, Box, Discrete, Env

NAME = "MiniGrid-MultiRoom-N6-v0"
MAZES, LIMIT, VIEW = 10_000, 120, 7
EMPTY, WALL, DOOR, GOAL, GREY = 1, 2, 4, 8, 5
HEADINGS = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])


class State(NamedTuple):
    maze: Array
    position: Array
    direction: Array
    opened: Array
    """A bit for each door."""
    steps: Array


def original(seed: int) -> Any:
    game = gymnasium.make(f"minigrid:{NAME}").unwrapped
    game.reset(seed=seed)
    return game


def drawn(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The cells of the mazes of seeds 0 to `count`, as type + 16 · colour + 128 · the door's
    number, within a rim of walls; and each one's first position and direction."""
    game, cells, starts = original(0), [], []
    for seed in range(count):
        game.reset(seed=seed)
        grid = game.grid.encode().astype(np.int16)
        doors = grid[..., 0] == DOOR
        packed = grid[..., 0] + 16 * grid[..., 1] + 128 * doors * doors.cumsum().reshape(25, 25)
        cells.append(np.pad(packed, VIEW, constant_values=WALL + 16 * GREY))
        starts.append([*np.add(game.agent_pos, VIEW), game.agent_dir])
    return np.array(cells, np.int16), np.array(starts, np.int32)


def visible(clear: Array) -> Array:
    """[across, ahead] -> the same. Light spreads along a row, then to the row beyond."""
    bits = 1 << jnp.arange(VIEW)[:, None]
    lit, rows = jnp.int32(1 << VIEW // 2), []
    for passes in jnp.sum(clear * bits, axis=0)[::-1]:
        for _ in range(VIEW - 1):
            lit |= ((lit & passes) << 1 | (lit & passes) >> 1) & 127
        rows.append(lit)
        through = lit & passes
        lit = (through | through << 1 | through >> 1) & 127
    return jnp.stack(rows[::-1])[None] & bits > 0


def from_mazes(cells: np.ndarray, starts: np.ndarray, num_envs: int) -> Env:
    mazes, beginnings, headings = map(jnp.asarray, (cells, starts, HEADINGS))

    def look(state: State, where: Array) -> tuple[Array, Array, Array]:
        """The type, the colour, and whether it is a closed door."""
        cell = mazes[state.maze, where[..., 0], where[..., 1]].astype(jnp.int32)
        closed = (cell % 16 == DOOR) & (state.opened >> cell // 128 & 1 == 0)
        return cell % 16, cell // 16 % 8, closed

    def reset(key: Array) -> State:
        maze = jax.random.randint(key, (), 0, len(cells))
        return State(maze, beginnings[maze, :2], beginnings[maze, 2], jnp.int32(0), jnp.int32(0))

    def step(key: Array, state: State, action: Array) -> tuple[State, envs.Outcome]:
        front = state.position + headings[state.direction]
        kind, _, closed = look(state, front)
        moves, toggles = (action == 2) & (kind != WALL) & ~closed, (action == 5) & (kind == DOOR)
        door = mazes[state.maze, front[0], front[1]].astype(jnp.int32) // 128
        after = State(
            maze=state.maze,
            position=jnp.where(moves, front, state.position),
            direction=(state.direction + (action == 1) - (action == 0)) % 4,
            opened=state.opened ^ toggles << door,
            steps=state.steps + 1,
        )
        won = moves & (kind == GOAL)
        reward = won * (1 - 0.9 * after.steps / LIMIT)
        return after, envs.Outcome(reward, won, ~won & (after.steps >= LIMIT), {})

    def observe(state: State) -> dict[str, Array]:
        across, back = np.mgrid[:VIEW, :VIEW][..., None]
        ahead, right = (headings[(state.direction + turn) % 4][None, None] for turn in (0, 1))
        where = state.position[None, None] + (VIEW - 1 - back) * ahead + (across - 3) * right
        kind, colour, closed = look(state, where)
        image = jnp.stack([kind, colour, closed], -1) * visible((kind != WALL) & ~closed)[..., None]
        image = image.at[3, -1].set(jnp.array([EMPTY, 0, 0])).astype(jnp.uint8)
        return {"direction": state.direction, "image": image}

    return envs.from_functions(
        reset=reset,
        step=step,
        observe=observe,
        observation_spec={
            "direction": Discrete(4),
            "image": Box((VIEW, VIEW, 3), 0, 255, np.uint8),
        },
        action_spec=Discrete(7),
        num_envs=num_envs,
    )


def make(num_envs: int, seed: int) -> Env:
    """For `--env benchmarks/multi_room.py:make`."""
    file = platformdirs.user_cache_path("intrinsic_control", ensure_exists=True) / "multi_room.npz"
    if not file.exists():
        np.savez_compressed(file, *drawn(MAZES))
    cells, starts = np.load(file).values()
    return from_mazes(cells, starts, num_envs)


def next_action(
    known: dict[tuple[int, int], tuple[int, ...]], start: tuple[int, ...]
) -> int | None:
    """Towards the goal, a closed door or an unseen cell; None if there is no way to any."""
    first: dict[tuple[int, ...], int | None] = {start: None}
    waiting, seeks_goal = deque([start]), any(cell[0] == GOAL for cell in known.values())
    while waiting:
        x, y, direction = here = waiting.popleft()
        front = x + HEADINGS[direction, 0], y + HEADINGS[direction, 1]
        kind, _, closed = known.get(front, (WALL if seeks_goal else GOAL, 0, 0))
        if kind == GOAL or closed:
            return (5 if closed else 2) if here == start else first[here]
        ways = {0: (x, y, (direction - 1) % 4), 1: (x, y, (direction + 1) % 4)}
        for action, there in (ways | ({} if kind == WALL else {2: (*front, direction)})).items():
            if there not in first:
                first[there] = action if here == start else first[here]
                waiting.append(there)
    return None


def explored(step: Any, obs: Any, position: Any) -> str:
    """How a scripted agent fares that maps what it sees."""
    known: dict[Any, tuple[int, ...]] = {tuple(position): (EMPTY, 0, 0)}
    for _ in range(LIMIT):
        ahead, right = HEADINGS[obs["direction"]], HEADINGS[(obs["direction"] + 1) % 4]
        for across, back in zip(*np.nonzero(obs["image"][..., 0]), strict=True):
            where = tuple(position + (VIEW - 1 - back) * ahead + (across - 3) * right)
            if where != tuple(position):
                known[where] = tuple(obs["image"][across, back])
        if (action := next_action(known, (*position, int(obs["direction"])))) is None:
            return "no way"
        obs, reward, position = step(action)
        if reward:
            return "solved"
    return "out of time"


def in_minigrid(seed: int, cells: np.ndarray, starts: np.ndarray) -> str:
    """Plays MiniGrid's maze and ours side by side, with some actions at random."""
    game, random = original(seed), np.random.default_rng(seed)
    ours = from_mazes(cells[seed : seed + 1], starts[seed : seed + 1], 1)
    key, advance = jax.random.key(0), jax.jit(ours.step)
    state = ours.reset(key)[0]

    def step(action: int) -> Any:
        nonlocal state
        action = int(random.integers(7)) if random.random() < 0.1 else action
        obs, reward, ended, *_ = game.step(action)
        state, found = advance(key, state, np.array([action]))
        np.testing.assert_array_equal(found.final_obs["image"][0], obs["image"])
        np.testing.assert_allclose([found.reward[0], found.terminated[0]], [reward, ended], 1e-5)
        return obs, reward, np.array(game.agent_pos)

    return explored(step, game.gen_obs(), np.array(game.agent_pos))


def in_envpool(seed: int) -> str:
    import envpool

    pool = envpool.make_gymnasium(NAME, seed=seed)
    obs, info = pool.reset()

    def step(action: int) -> Any:
        obs, reward, *_, info = pool.step(np.array([action]))
        return {name: x[0] for name, x in obs.items()}, reward[0], info["agent_pos"][0]

    return explored(step, {name: x[0] for name, x in obs.items()}, info["agent_pos"][0])


if __name__ == "__main__":
    some = drawn(20)
    print("MiniGrid:", Counter(in_minigrid(seed, *some) for seed in range(20)))
    print("envpool:", Counter(map(in_envpool, range(200))))
