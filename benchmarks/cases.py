"""A call of each public component, on NumPy input, at the usual size times `scale`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
import optax

from intrinsic_control import (
    bonuses,
    envs,
    learners,
    networks,
    options,
    replay,
    returns,
    rewards,
    subgoals,
)
from intrinsic_control import task_graphs as tg
from intrinsic_control.types import Box, Discrete, Sphere, TimeStep, Transition

Case = tuple[Callable[..., Any], tuple[Any, ...]]
KEY = np.array([0, 1], np.uint32)
RNG = np.random.default_rng(0)


def floats(*shape: int) -> np.ndarray:
    return RNG.random(shape, np.float32)


def of_rewards(scale: int) -> dict[str, Case]:
    side = 14 * round(6 * scale**0.5)
    frames = tuple(RNG.integers(0, 256, (2, side, side, 3), np.uint8))
    x, y, z = floats(3, 18 * scale)
    steps = (*floats(3, 128 * scale), *(floats(2, 128 * scale) < 0.01))
    return {
        "pixel_control": (rewards.pixel_control, frames),
        "feature_control": (rewards.feature_control, (x, y)),
        "mix": (partial(rewards.mix, beta=0.5), (x, y)),
        "goal_distance": (rewards.goal_distance, (x, y)),
        "goal_reached": (partial(rewards.goal_reached, radius=1.0), (x, y)),
        "goal_progress": (rewards.goal_progress, (x, y, z)),
        "direction_following": (rewards.direction_following, (x, *floats(2, 10, len(x)))),
        "potential_shaping": (
            lambda x, y, end: rewards.potential_shaping(x, y, discount=0.9, terminated=end),
            (x, y, z < 0.1),
        ),
        "gae": (partial(returns.gae, discount=0.9, gae_lambda=0.9), steps),
    }


def of_task_graphs(scale: int) -> dict[str, Case]:
    count = 5 * scale
    graph = tg.TaskGraph({f"{i}": f"{i // 2}" if i else None for i in range(count)})
    selector, planner, done = tg.bandit_selector(count), tg.learned_planner(count), graph.mask("0")
    attempt = tg.Attempt(graph.plan(count - 1), np.True_, np.float32(0.5), floats(count))  # type: ignore[arg-type]
    progress, prober, evidence = (
        tg.progress_selector(count),
        tg.prerequisite_planner(count),
        tg.no_evidence(count),
    )
    for _ in range(50):
        evidence = tg.record_episode(evidence, np.where(floats(count) < 0.7, np.arange(count), -1))
    return {
        "record_episode": (tg.record_episode, (evidence, np.arange(count))),
        "infer_prerequisites": (tg.infer_prerequisites, (evidence,)),
        "prerequisite_planner.explore": (prober.explore, (KEY, prober.init(), 1)),
        "progress_selector.update": (progress.update, (progress.init(), attempt)),
        "TaskGraph.step": (graph.step, (done, ~done)),
        "TaskGraph.plan": (graph.plan, (count - 1, done)),
        "sample_task": (tg.sample_task, (KEY, floats(count))),
        "backchain": (tg.backchain, (KEY, floats(count, count + 1), 1)),
        "bandit_selector.update": (selector.update, (selector.init(), attempt)),
        "learned_planner.update": (planner.update, (planner.init(), attempt)),
        "learned_planner.plan": (planner.plan, (KEY, planner.init(), 1)),
    }


def of_subgoals(scale: int) -> dict[str, Case]:
    state, path = floats(18 * scale), floats(10 * scale, 3)
    relations = subgoals.Relations(*floats(3, len(state), len(state)))
    buffer = replay.extend(
        replay.init(floats(8, 18), capacity=10_000 * scale), floats(50, 8, 18), floats(50, 8) < 0.1
    )

    def hindsight(key: Any, buffer: replay.Buffer) -> Any:
        slots = replay.sample(key, buffer, 256)
        return replay.read(buffer, subgoals.future_step(key, slots), slots.env)

    return {
        "attention": (subgoals.attention, (relations, state)),
        "attention_argmax": (subgoals.attention_argmax, (relations, state, state > 0.5)),
        "fit_relations": (subgoals.fit_relations, (floats(48, len(state)),)),
        "goal_transition": (subgoals.goal_transition, (state, state, state)),
        "likeliest_goal": (
            partial(subgoals.likeliest_goal, worker_actions=abs),
            (floats(10, 3), path, path),
        ),
        "displacements": (partial(subgoals.displacements, horizon=10), (path, path[:, 0] < 0.1)),
        "future_step from replay": (hindsight, (KEY, buffer)),
    }


def of_options(scale: int) -> dict[str, Case]:
    obs, never = floats(16 * scale, 18), np.zeros(16 * scale, bool)
    timestep = TimeStep(obs, obs, obs[:, 0], never, never, {})  # type: ignore[arg-type]

    def acting(**parts: Any) -> Case:
        policy = options.call_and_return(**parts)
        params = jax.jit(policy.init)(KEY, timestep)
        return policy.act, (
            KEY,
            params,
            jax.jit(policy.initial_carry)(KEY, params, timestep),
            timestep,
        )

    def chain(plan: tg.Plan, place: Any) -> Any:
        started = options.start_chain(plan)
        return options.advance_chain(started, options.at_goal(radius=1.0)(started, place, place))

    return {
        "intra_option_target": (
            partial(options.intra_option_target, discount=0.9),
            (1.0, floats(4 * scale), 0, 0.5),
        ),
        "option_target": (partial(options.option_target, discount=0.9), (floats(100 * scale), 1.0)),
        "advance_chain": (chain, (tg.Plan(np.arange(5 * scale)), floats(2))),  # type: ignore[arg-type]
        "act, learned ends": acting(
            manager=options.value_policy(networks.mlp((), 4)),
            worker=networks.mlp_policy(4, num_goals=4),
            terminate=options.LearnedTermination(networks.mlp((), 4)),
        ),
        "act, FeUdal": acting(
            encoder=networks.with_latent_state(networks.policy_encoder(None), 16),
            manager=options.directing_manager(
                networks.lstm_policy(Sphere(16), width=64, dilation=10), horizon=10
            ),
            worker=networks.directed_worker(4, width=128),
            terminate=options.after(1),
        ),
    }


def of_goals(scale: int) -> dict[str, Case]:
    count = 5 * scale
    tasks = {f"{i}": (2 * i, 2 * i + 1) for i in range(count)}
    space, goals = tg.TaskSpace(tasks, observation_size=2 * count), floats(count, 2)
    request = subgoals.Request(floats(2 * count), 0, 1, np.arange(count) == 0, goals)  # type: ignore[arg-type]
    visiting = subgoals.visiting(space)
    trained = subgoals.trained_attention(space, optax.adam(1e-2), fallback=visiting)
    fitted, first = subgoals.relational(space, fallback=visiting), np.arange(count) == 0

    obs, never = {"obs": floats(50, 8, 3), "goal": floats(50, 8, 3)}, np.zeros((50, 8), bool)
    steps: Any = obs, floats(50, 8, 2), floats(50, 8), obs, never, never
    items = Transition(*steps)
    buffer = replay.init(jax.tree.map(lambda x: x[0], items), capacity=10_000 * scale)
    her = subgoals.hindsight(subgoals.coordinates(radius=0.1))

    graph = tg.Prerequisites.of({f"{i}": [[f"{i // 2}"] if i else []] for i in range(count)})
    flags, values = floats(2, 128) < 0.1, floats(2, 128, count)
    return {
        "visiting.propose": (visiting.propose, (KEY, (), request)),
        "relational.update": (fitted.update, (fitted.init(), floats(count, 2 * count), first)),
        "trained_attention.propose": (trained.propose, (KEY, trained.init(), request)),
        "trained_attention.update": (
            trained.update,
            (trained.init(), floats(count, 2 * count), first),
        ),
        "hindsight": (
            lambda key, buffer: her(key, buffer, 256 * scale),
            (KEY, replay.extend(buffer, items, never)),
        ),
        "achievement_weights": (
            partial(options.achievement_weights, foresight=0.5),
            (graph, floats(count), first),
        ),
        "achievement_targets": (
            partial(learners.achievement_targets, discount=0.9, trace=0.7),
            (values[0] < 0.1, *flags, *values),
        ),
    }


def of_worlds(scale: int) -> dict[str, Case]:
    num_envs = 16 * scale

    def stepping(env: Any) -> Case:
        return env.step, (KEY, env.reset(KEY)[0], envs.zeros(env.action_spec, num_envs))

    spec = {
        "grid": Box((7, 9, 21), 0.0, 1.0),
        "inventory": Box((22,), 0.0, 1.0),
        "way": Discrete(4),
    }
    cells, obs = networks.cell_encoder(spec), envs.zeros(spec, num_envs)
    frames, never = (
        RNG.integers(0, 256, (2, num_envs, 84, 84, 3), np.uint8),
        np.zeros(num_envs, bool),
    )
    steps: Any = frames[0], never, floats(num_envs), frames[1], never, never
    pixels, convolutions = bonuses.pixel_control(goal=0), networks.conv_encoder()
    return {
        "point_mass.step": stepping(envs.point_mass(num_envs=num_envs)),
        "object_world.step": stepping(envs.object_world(num_envs=num_envs)),
        "cell_encoder": (cells.apply, (jax.jit(cells.init)(KEY, obs), obs)),
        "conv_encoder": (
            convolutions.apply,
            (jax.jit(convolutions.init)(KEY, frames[0]), frames[0]),
        ),
        "bonuses.pixel_control": (
            partial(pixels.score, pixels.init(KEY, Transition(*steps))),
            (Transition(*steps),),
        ),
    }


def rollout(scale: int) -> Transition:
    """For bonuses: 32 steps of 8 · `scale` environments."""
    obs, never = floats(33, 8 * scale, 17), np.zeros((32, 8 * scale), bool)
    steps: Any = obs[:-1], never.astype(np.int32), obs[1:, :, 0], obs[1:], never, never
    return Transition(*steps)


FAMILIES = (of_rewards, of_task_graphs, of_subgoals, of_options, of_goals, of_worlds)
