"""A planner that learns an AND/OR graph, and tests what it believes by leaving steps out."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from intrinsic_control._core import checks
from intrinsic_control.task_graphs import luck, prerequisites
from intrinsic_control.task_graphs.evidence import (
    NEVER,
    Evidence,
    no_evidence,
    record_episode,
    record_trial,
)
from intrinsic_control.task_graphs.inference import infer_prerequisites
from intrinsic_control.task_graphs.planners import Planner, last_steps
from intrinsic_control.task_graphs.plans import Plan
from intrinsic_control.task_graphs.prerequisites import Prerequisites
from intrinsic_control.task_graphs.selectors import Attempt, History
from intrinsic_control.types import Array, Scalar

_FIRST_SUCCESSES = 5


class ProbingState(NamedTuple):
    evidence: Evidence
    luck: luck.Luck
    outcomes: Array
    """[K, 2]: the failures and successes of each task as a plan's last."""
    graph: Prerequisites


def prerequisite_planner(
    num_tasks: int,
    *,
    test_share: Scalar = 0.2,
    memory: int = 128,
    alternatives: int = 16,
    fluke: Scalar = 0.02,
) -> Planner:
    """Learns which tasks each needs, from the order in which they come about.

    `explore` tests a `test_share` of its plans, and up to half more while an edge is in doubt. A
    test leaves out one step of every alternative, and does any number of other tasks in their
    place. So it refutes a habit, or finds another way. A task that has never come about is tried
    after such a selection too.

    Failures count only once a task has come about five times, as until then the agent may not know
    how to do it. `prerequisites` has a task as unknown until it is solved more often than by luck,
    or in most attempts. The last three arguments are for `no_evidence` and `infer_prerequisites`.
    """
    checks.count(num_tasks=num_tasks)
    checks.in_range(0, 1, test_share=test_share)
    infer = partial(infer_prerequisites, alternatives=alternatives, fluke=fluke)

    def init() -> ProbingState:
        evidence = no_evidence(num_tasks, memory=memory)
        shapes = jax.eval_shape(lambda: infer(evidence))
        outcomes = jnp.zeros((num_tasks, 2), jnp.float32)
        graph = jax.tree.map(jnp.zeros_like, shapes)
        return ProbingState(evidence, luck.no_luck(num_tasks), outcomes, graph)

    def possible(state: ProbingState) -> Array:
        failures, successes = state.outcomes.T
        usual = (successes >= _FIRST_SUCCESSES) & (successes >= failures)
        return luck.beats_luck(state.luck) | usual

    @jax.jit
    def update(state: ProbingState, attempt: Attempt) -> ProbingState:
        plan, history, task = attempt.plan, attempt.history, attempt.plan.final_task
        final = jnp.arange(num_tasks) == task
        learned = state.evidence.counts[:, 1] >= _FIRST_SUCCESSES
        if history is None:
            done = plan.tasks_until(plan.length - 2)
            evidence = jax.lax.cond(
                attempt.success | learned[task],
                lambda: record_trial(state.evidence, task, done, attempt.success),
                lambda: state.evidence,
            )
            solved_at, length = jnp.full(num_tasks, NEVER), attempt.duration
        else:
            since = jnp.where(learned, _tested_from(state.graph, history), NEVER)
            evidence = record_episode(
                state.evidence, history.achieved_at, since, history.pursued_until
            )
            solved_at, length = history.solved_at, history.length
        fortunes = luck.record_luck(
            state.luck,
            solved_at=jnp.where(final & attempt.success, attempt.duration, solved_at),
            length=length,
            pursued=final,
            ignored=~plan.tasks_until(num_tasks),
        )
        outcomes = state.outcomes.at[task, jnp.int32(attempt.success)].add(1.0)
        state = ProbingState(evidence, fortunes, outcomes, state.graph)
        # What drifts comes about in every episode. It would pass for everything's prerequisite.
        restless = 2 * evidence.counts[:, 1] > outcomes.sum()
        among = possible(state) | ~restless | (history is None)
        return state._replace(graph=infer(evidence, among=among))

    @jax.jit
    def explore(key: Array, state: ProbingState, task: Array) -> Plan:
        graph, (coin_key, edge_key, length_key, other_key) = state.graph, jax.random.split(key, 4)
        coin, extent = jax.random.uniform(coin_key, (2,), jnp.float32)
        direct, final = graph.direct[task], jnp.arange(num_tasks) == task
        doubt = direct * (1 - graph.confidence[task])
        testing = (coin < test_share + doubt.max()) & direct.any() | ~graph.known[task]
        odds = jnp.where(direct, jnp.log(doubt + 0.02), -jnp.inf)
        dropped = jax.nn.one_hot(jax.random.categorical(edge_key, odds), num_tasks, dtype=bool)
        banned = testing & (jnp.any(dropped & direct & graph.believed[task, :, None], 0) | final)

        # Alternatives are drawn at random, so that the evidence for each stays fresh.
        lengths = 1 + jax.random.exponential(length_key, graph.support.shape, jnp.float32)
        lengths = jnp.where((graph.support > 0) & ~banned[:, None], lengths, jnp.inf)
        depths, needs = prerequisites.route(graph.members, lengths, final & False)
        others = jax.random.uniform(other_key, (num_tasks,), jnp.float32) < 2 * extent - 0.5
        wanted = jnp.where(testing, others | graph.members[task].any(axis=0), final)
        return prerequisites.in_order(depths, needs, wanted, task)

    def plan(key: Array, state: ProbingState, task: Array) -> Plan:
        return state.graph.plan(task)

    return Planner(
        init=init,
        plan=plan,
        explore=explore,
        matrix=lambda state: last_steps(state.graph.plan, num_tasks),
        update=update,
        prerequisites=lambda state: infer(state.evidence, among=possible(state)),
    )


def _tested_from(graph: Prerequisites, history: History) -> Array:
    """`pursued_from`, where that was a test. Where an alternative was met, what else came about on
    the way was not missed, so the trial begins at its end."""
    at, since = history.achieved_at, history.pursued_from
    done = (at >= 0)[None] & (at[None] <= since[:, None])
    met = jnp.any(jnp.all(done[:, None] | ~graph.members, axis=2) & graph.believed, axis=1)
    return jnp.where(met, history.pursued_until, since)
