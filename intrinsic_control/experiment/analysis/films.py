"""Films an episode of any agent, with the option that it follows."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import jax
import numpy as np
from PIL import Image, ImageDraw

from intrinsic_control._core import goals, trees
from intrinsic_control.envs import AchievementEnv
from intrinsic_control.experiment.analysis import animation, palette
from intrinsic_control.experiment.training import compilation, episodes, rollout
from intrinsic_control.options import Heading
from intrinsic_control.options.executor import unmoved
from intrinsic_control.options.following import TaskPolicy
from intrinsic_control.subgoals import TaskGoal
from intrinsic_control.task_graphs import NO_TASK
from intrinsic_control.types import Agent, Env, Policy, Tree

NAME = "play.gif"
_MOST_STEPS, _FEWEST_STEPS = 500, 60
_SIDE, _CAPTION = 360, 40
_MOST_NUMBERS = 5


class NothingToShow(Exception):
    """The environment has no picture, or none on this machine, and shows its agent no frames."""


def save(path: Path, env: Env, agent: Agent, params: Tree) -> None:
    """Plays the first environment until an episode ends, or several if they are short. Without a
    `picture`, it shows the frames that the agent sees."""
    policy = agent.greedy or agent.policy
    if isinstance(policy, TaskPolicy):
        policy = policy.pursuing(jax.numpy.full(env.num_envs, NO_TASK), policy.is_greedy)
    animation.save_gif(path, _frames(env, policy, params, getattr(agent.policy, "tasks", ())))


def _frames(env: Env, policy: Policy, params: Tree, tasks: tuple[str, ...]) -> Iterator[np.ndarray]:
    key, score = jax.random.key(0), 0.0
    actor = compilation.jit(partial(rollout.start, key, env, policy))(params)

    @compilation.jit
    def advance(number: int, params: Tree, actor: rollout.Actor) -> Tree:
        after = rollout.step(jax.random.fold_in(key, number), env, policy, params, actor)[0]
        return after, trees.index(episodes.raw(after.timestep, after.timestep.info), 0)

    # A simulator outside JAX shows its newest state, so the goal is found without stepping it.
    @compilation.jit
    def next_goal(number: int, params: Tree, actor: rollout.Actor) -> Tree:
        act_key = jax.random.split(jax.random.fold_in(key, number))[0]
        extras = policy.act(act_key, params, actor.carry, actor.timestep)[2]
        return trees.index(getattr(extras, "goal", None), 0)

    for number in range(_MOST_STEPS):
        goal = jax.device_get(next_goal(number, params, actor))
        label, colour, marks = _described(env, policy, goal, tasks)
        picture = _picture(env, actor, marks)
        yield _captioned(picture, f"step {number}   return {score:.4g}", label, colour)
        actor, (reward, ended) = advance(number, params, actor)
        score += float(reward)
        if ended:  # The environment has been reset, so its last picture has to do.
            yield _captioned(picture, f"the end   return {score:.4g}", label, colour)
            score = 0.0
            if number >= _FEWEST_STEPS:
                return


def _described(
    env: Env, policy: Policy, goal: Tree, tasks: tuple[str, ...]
) -> tuple[str, str, Tree]:
    """A goal's caption and colour, and the marks that show it."""
    if goal is None:
        return "", "black", {}
    if isinstance(goal, TaskGoal):
        name = tasks[goal.task] if tasks else str(goal.task)
        return f"task: {name}", palette.colour(int(goal.task)), {f"goal: {name}": goal.place}
    numbers = (
        goal.directions[-1]
        if isinstance(goal, Heading)
        else np.hstack([*map(np.ravel, jax.tree.leaves(goal))])
    )
    if numbers.shape == (1,) and numbers.dtype.kind in "iu":
        return f"option {numbers[0]}", palette.colour(abs(int(numbers[0]))), {}
    if isinstance(env, AchievementEnv) and len(numbers) == len(env.achievements):
        return env.achievements[numbers.argmax()], palette.colour(int(numbers.argmax())), {}
    spec = env.observation_spec
    is_place = (
        goals.is_gymnasiums(spec) and getattr(spec["achieved_goal"], "shape", ()) == numbers.shape
    )
    is_place &= getattr(policy, "move_goal", None) is unmoved
    text = " ".join(f"{x:.2f}" for x in numbers[:_MOST_NUMBERS].astype(float))
    more = " ..." * (len(numbers) > _MOST_NUMBERS)
    return f"subgoal {text}{more}", "black", {"subgoal": numbers} if is_place else {}


def _picture(env: Env, actor: rollout.Actor, marks: Tree) -> np.ndarray:
    picture, cause = None, "the environment does not render"
    try:
        picture = env.picture(actor.env_state, marks) if env.picture else None
    except Exception as error:  # A renderer may lack a package, a display or OpenGL.
        cause = f"the environment's renderer fails: {str(error).strip().rstrip('.')}"
    picture = _observed(actor.timestep.obs) if picture is None else picture
    if picture is None:
        raise NothingToShow(cause)
    return picture


def _observed(obs: Tree) -> np.ndarray | None:
    """The newest frame that the first environment shows. Planes of flags get a colour each."""
    found = [x for x in jax.tree.leaves(goals.state(obs)) if x.ndim in (4, 5)]
    if not found:
        return None
    frame = np.asarray(found[0][0] if found[0].ndim == 4 else found[0][0, -1])
    if frame.dtype == np.uint8 and frame.max() > 31:
        return frame[..., -3:] if frame.shape[2] % 3 == 0 else frame[..., -1:].repeat(3, axis=2)
    if frame.shape[2] == 3 and frame.dtype.kind == "f":
        return (255 * frame.clip(0, 1)).astype(np.uint8)
    # Small integers are categories, as in a grid world.
    is_flags = frame.max() <= 1
    kinds = (np.arange(1, frame.shape[2] + 1) * (frame > 0)).max(2) if is_flags else frame[..., 0]
    kinds = np.abs(kinds).astype(int) % 64
    colours = ["#ffffff", *map(palette.colour, range(63))]
    return np.array([[*bytes.fromhex(x[1:])] for x in colours], np.uint8)[kinds]


def _captioned(picture: np.ndarray, status: str, label: str, colour: str) -> np.ndarray:
    image = Image.fromarray(np.asarray(picture)).convert("RGB")
    if (scale := _SIDE // image.width) > 1:
        image = image.resize((scale * image.width, scale * image.height), Image.Resampling.NEAREST)
    whole = Image.new("RGB", (max(image.width, _SIDE * 3 // 4), image.height + _CAPTION), "white")
    whole.paste(image)
    canvas = ImageDraw.Draw(whole)
    canvas.text((6, image.height + 3), status, "black", font_size=14)
    canvas.text((6, image.height + 21), label, colour, font_size=14)
    return np.asarray(whole)
