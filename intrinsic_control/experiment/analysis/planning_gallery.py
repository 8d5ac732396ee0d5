"""Leaves the pictures of a planning agent in its run folder."""

import importlib
from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np

from intrinsic_control._core import checks, trees
from intrinsic_control.agents.planning import TaskPlanning, plain_transitions
from intrinsic_control.bonuses import Surprise
from intrinsic_control.envs.task_env import TaskEnv
from intrinsic_control.experiment.analysis.animation import save_gif
from intrinsic_control.experiment.storage.run import Run
from intrinsic_control.experiment.training import compilation, rollout
from intrinsic_control.experiment.training.precompiled import Precompiled
from intrinsic_control.experiment.training.trainer import TrainState
from intrinsic_control.subgoals.generators import RelationalState
from intrinsic_control.subgoals.trained import AttentionState
from intrinsic_control.types import Array, Tree

_MOST_FRAMES = 200
_MOST_PANELS = 4


def planning_pictures(
    parts: TaskPlanning, env: TaskEnv, *, show: str | None = None
) -> Callable[[Run], None]:
    """Makes the `draw` of `run`. The animation and the surprise trace follow the task `show`, by
    default that of the longest plan which works, in the first environment of `env` that solves it,
    or else in the first."""
    names, asked = parts.space.names, None if show is None else parts.space.index(show)
    decisions = -(-env.time_limit // env.steps_per_action)

    def of_each(leaf: Array) -> Array:
        """The state of a simulator outside JAX is a token, with no axis over environments."""
        batched = np.shape(leaf)[:1] == (env.num_envs,)
        return leaf if batched else jax.lax.broadcast(leaf, (env.num_envs,))

    @compilation.jit
    def record(key: Array, params: Tree, model: Tree, shown: Array) -> Tree:
        policy = parts.solver(jnp.full(env.num_envs, shown))
        start_key, steps_key = jax.random.split(key)

        def once(actor: rollout.Actor, key: Array) -> tuple[rollout.Actor, Tree]:
            after, transition, extras = rollout.step(key, env, policy, params, actor)
            step = {
                "state": jax.tree.map(of_each, actor.env_state) if env.render else (),
                "aim": extras.goal,
                "goal": transition.obs["goals"][:, shown],
                "done": transition.done,
                "success": after.timestep.info["success"],
            }
            if isinstance(parts.surprise, Surprise):
                errors, limit = parts.surprise.errors(
                    model.learner, plain_transitions(env, transition, extras.action)
                )
                step["surprise"] = errors / limit[None] * ~transition.terminated[:, None]
            return after, step

        actor = rollout.start(start_key, env, policy, params)
        return jax.lax.scan(once, actor, jax.random.split(steps_key, decisions))[1]

    read_planner = compilation.jit(parts.planner.prerequisites or parts.planner.matrix)

    def frames(episode: Tree, shown: int) -> Iterator[np.ndarray]:
        length = len(episode["done"])
        for index in range(0, length, -(-length // _MOST_FRAMES)):
            step = trees.index(episode, index)
            marks = {f"goal: {names[shown]}": step["goal"]}
            if step["aim"].task != shown:
                marks[f"subgoal: {names[step['aim'].task]}"] = step["aim"].place
            assert env.render
            yield env.render(step["state"], marks)

    def draw(run: Run) -> None:
        # Slow to import.
        from intrinsic_control.experiment.analysis import graph_charts
        from intrinsic_control.experiment.analysis import planning_charts as charts

        if "plans" not in run.summary:
            raise checks.UsageError("planning_pictures needs the evaluator experiment.competence")
        params, rows, plans = run.state.params, run.folder.metrics(), run.summary["plans"]
        success, model = run.summary["success"], run.state.agent_state.manager.surprise
        deepest = max(names, key=lambda x: (success[x] >= 0.2, len(plans[x]), success[x]))
        shown = names.index(deepest) if asked is None else asked
        steps = jax.device_get(record(jax.random.key(0), params, model, shown))
        ends = np.where(steps["done"].any(axis=0), steps["done"].argmax(axis=0), decisions - 1)
        chosen = steps["success"][ends, np.arange(env.num_envs)].argmax()
        episode = trees.index(steps, np.s_[: ends[chosen] + 1, chosen])
        if env.render:
            save_gif(run.folder.path / "plan.gif", frames(episode, shown), fps=12)

        learned = params["planning"]["planner"]
        if parts.planner.prerequisites:
            graph = read_planner(learned)
            edges = np.max(graph.confidence * graph.direct, axis=1)
            figures = {"planner": graph_charts.prerequisites(graph.named(names), success, edges)}
        else:
            matrix = np.asarray(read_planner(learned))
            figures = {"planner": charts.planner(matrix, plans, success)}
        if rows:
            figures |= {"competence": charts.competence(rows), "practice": charts.practice(rows)}
        if "surprise" in episode:
            tasks, times = episode["aim"].task, np.arange(ends[chosen] + 1)
            times *= env.steps_per_action
            ratios = {
                name: episode["surprise"][:, mask].max(axis=1)
                for name, mask in zip(names, parts.space.masks, strict=True)
            }
            starts = {names[task]: times[(tasks == task).argmax()] for task in np.unique(tasks)}
            figures["surprise"] = charts.surprise(times, ratios, starts)
        if isinstance(params["subgoals"], RelationalState | AttentionState):
            fitted = jax.device_get(params["subgoals"].relations)
            prepared = [name for name in names if len(plans[name]) > 1] or [names[shown]]
            prepared = sorted(prepared, key=lambda name: -len(plans[name]))[:_MOST_PANELS]
            # Relations with derived coordinates always hold, and would outshine the rest.
            kept = np.flatnonzero(parts.space.masks.any(axis=0) | (not env.derived))
            fitted = trees.index(fitted, np.s_[:, kept[:, None], kept])
            by_task = {name: trees.index(fitted, names.index(name)) for name in prepared}
            labels = [env.coordinate_names[index] for index in kept.tolist()]
            figures["relations"] = charts.relations(by_task, labels, parts.space.masks[:, kept])
        for name, figure in figures.items():
            run.save_figure(name, figure)

    def compile_for(state: TrainState) -> None:
        model = state.agent_state.manager.surprise
        record.lower(jax.random.key(0), state.params, model, 0).compile()
        read_planner.lower(state.params["planning"]["planner"]).compile()
        importlib.import_module("intrinsic_control.experiment.analysis.planning_charts")

    return Precompiled(draw, compile_for)
