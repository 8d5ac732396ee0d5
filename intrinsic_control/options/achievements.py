"""A manager that weighs achievements by a graph of prerequisites, which it learns and tests."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from intrinsic_control import task_graphs
from intrinsic_control._core import checks, trees
from intrinsic_control._core.self_training import Rows, SelfTraining
from intrinsic_control.options.terminations import OptionStep
from intrinsic_control.task_graphs import NEVER, Evidence, Prerequisites
from intrinsic_control.task_graphs.prerequisites import SURE
from intrinsic_control.types import Array, Box, Policy, Scalar, TimeStep, Tree

_RATE_STEP = 0.01
_RAREST = 0.03  # Added to a rate, so that no weight is infinite.
_FLUKE = 1e-3  # Achievements are reported, not measured.
_INFER_EVERY = 50  # Episodes.


class Episode(NamedTuple):
    """The manager's carry, and its extras. All are [K]."""

    order: Array
    """For each achievement, how many came before it; `NEVER` if it has not happened."""
    left_out: Array
    """In a test, true for the achievement to avoid."""
    noise: Array
    """Added to the logarithms of the weights."""


class Records(NamedTuple):
    evidence: Evidence
    fresh: Array
    """The episodes since the graph was inferred."""


def on_achievement(key: Array, step: OptionStep) -> Array:
    """Ends an option when any achievement happens."""
    return jnp.any(step.next_obs["achieved"] & ~step.obs["achieved"])


def achievement_weights(
    graph: Prerequisites, worth: Array, done: Array, *, foresight: Scalar
) -> Array:
    """Each achievement's own `worth` [K], and 0 if it is `done` [K]. One that is available also
    gets `foresight` times the worth of all that need it and are still to come."""
    worth = jnp.where(done, 0.0, worth)
    return worth + foresight * graph.available(done) * (worth @ graph.necessary)


def achievement_manager(
    count: int,
    *,
    rarity: Scalar = 0.5,
    foresight: Scalar = 0.5,
    noise: Scalar = 1.0,
    leave_out: Scalar = 0.1,
    memory: int = 1024,
    alternatives: int = 5,
    graph: Prerequisites | None = None,
) -> SelfTraining:
    """Its goal is the `achievement_weights` of the `count` flags in `obs["achieved"]`, for
    `learners.all_goals_q`. End its options by `on_achievement`.

    The parameters are a dict of "graph", which it infers from its episodes, and each
    achievement's recent "rates" and total "counts".

    Args:
        rarity: an achievement is worth its recent rate to the power of minus this.
        noise: the deviation of a log-normal factor on each weight, which is drawn for an episode.
            It varies the order in which things are done.
        leave_out: this share of the episodes tests the graph. One prerequisite, most often a
            doubtful one, then has a negative weight, and what surely needs it has none.
        memory: how many successes of each achievement it keeps as evidence, and how many failures.
        alternatives: as for `infer_prerequisites`. It is low, as early deaths make any of many
            achievements look like a way to a late one.
        graph: a fixed one from `Prerequisites.of`, in place of the one that it would learn.
    """
    checks.count(count=count, memory=memory)
    checks.in_range(rarity=rarity, foresight=foresight, noise=noise)
    checks.in_range(0, 1, leave_out=leave_out)
    if graph is not None:
        if not isinstance(graph, Prerequisites):
            raise checks.UsageError("graph must be Prerequisites, as Prerequisites.of makes")
        checks.shape((count, None, count), **{"graph.members": graph.members})
    infer = partial(task_graphs.infer_prerequisites, alternatives=alternatives, fluke=_FLUKE)

    def init(key: Array, timestep: TimeStep) -> Tree:
        if not (isinstance(timestep.obs, dict) and "achieved" in timestep.obs):
            raise checks.UsageError('observations need "achieved"; see envs.with_achievements')
        checks.shape((None, count), achieved=timestep.obs["achieved"])
        shapes = jax.eval_shape(lambda: infer(task_graphs.no_evidence(count, memory=1)))
        first = jax.tree.map(jnp.zeros_like, shapes) if graph is None else graph
        rates, counts = jnp.zeros(count, jnp.float32), jnp.zeros(count, jnp.int32)
        return {"graph": jax.tree.map(jnp.array, first), "rates": rates, "counts": counts}

    def initial_carry(key: Array, params: Tree, timestep: TimeStep) -> Episode:
        shape = timestep.obs["achieved"].shape
        return Episode(
            jnp.full(shape, NEVER, jnp.int32), jnp.zeros(shape, bool), jnp.zeros(shape, jnp.float32)
        )

    def act(key: Array, params: Tree, carry: Episode, timestep: TimeStep, *, explore: bool) -> Tree:
        believed, worth = params["graph"], (params["rates"] + _RAREST) ** -rarity
        interest = _interest(believed)

        def decide(key: Array, episode: Episode, done: Array, begins: Array) -> Tree:
            coin_key, choice_key, noise_key = jax.random.split(key, 3)
            tests = jax.random.bernoulli(coin_key, leave_out * explore) & (interest > 0)
            tests &= jnp.arange(count) == jax.random.categorical(choice_key, jnp.log(interest))
            drawn = noise * explore * jax.random.normal(noise_key, (count,), jnp.float32)
            episode = trees.select(begins, Episode(jnp.int32(NEVER), tests, drawn), episode)
            avoided = episode.left_out & ~done
            weights = achievement_weights(believed, worth, done, foresight=foresight)
            weights *= _pursued(believed, avoided) * jnp.exp(episode.noise)
            weights = jnp.where(avoided, -jnp.maximum(weights.max(), 1), weights)
            return episode._replace(order=_noted(episode.order, done)), weights.astype(jnp.float32)

        keys, done = jax.random.split(key, len(timestep.reward)), timestep.obs["achieved"]
        episode, weights = jax.vmap(decide)(keys, carry, done, timestep.done)
        return episode, weights, episode

    def init_state(key: Array, params: Tree, rows: Rows) -> Records:
        if rows.mask is None:
            raise checks.UsageError("achievement_manager needs a level below it")
        return Records(task_graphs.no_evidence(count, memory=memory), jnp.int32(0))

    def learn(key: Array, records: Records, params: Tree, rows: Rows) -> Tree:
        def review(loop: Tree) -> Tree:
            waiting, evidence, rates = loop
            place = jnp.unravel_index(waiting.argmax(), waiting.shape)
            order, left_out, _ = trees.index(rows.extras, place)
            done = rows.transitions.next_obs["achieved"][place]
            # All were pursued together, so only what is still missing at the end has failed.
            failed = ~done & _pursued(params["graph"], left_out & ~done)
            since = jnp.where(failed, count, NEVER)
            evidence = task_graphs.record_episode(evidence, _noted(order, done), since)
            rates += _RATE_STEP * ~left_out.any() * (done - rates)
            return waiting.at[place].set(False), evidence, rates

        ended = rows.episode_ended & jnp.asarray(rows.mask)
        _, evidence, rates = jax.lax.while_loop(
            lambda loop: loop[0].any(), review, (ended, records.evidence, params["rates"])
        )
        believed, fresh = params["graph"], records.fresh + ended.sum(dtype=jnp.int32)
        if graph is None:
            due = fresh >= _INFER_EVERY
            found = jax.lax.cond(trees.anywhere(due), infer, lambda _: believed, evidence)
            believed, fresh = trees.select(due, found, believed), fresh * ~due
        edges = believed.direct & believed.believed[..., None]
        metrics = {
            "achieved": rates.mean(),
            "edges": edges.sum(dtype=jnp.float32),
            "doubtful_edges": jnp.sum(edges & (believed.confidence < SURE), dtype=jnp.float32),
        }
        params = {"graph": believed, "rates": rates, "counts": evidence.counts[:, 1]}
        return Records(evidence, fresh), params, metrics

    greedy = Policy(
        init, initial_carry, partial(act, explore=False), action_spec=lambda *_: Box((count,))
    )
    testing = replace(greedy, act=partial(act, explore=True))
    return SelfTraining(**vars(testing), init_state=init_state, learn=learn, greedy=greedy)


def _noted(order: Array, done: Array) -> Array:
    return jnp.where(done & (order == NEVER), jnp.sum(order != NEVER, dtype=jnp.int32), order)


def _interest(graph: Prerequisites) -> Array:
    """[K]: how much there is to learn by leaving each out. A sure edge may be wrong too."""
    edges = graph.direct & graph.believed[..., None]
    return jnp.max(edges * jnp.where(graph.confidence < SURE, 1.0, 0.25), axis=(0, 1))


def _pursued(graph: Prerequisites, avoided: Array) -> Array:
    """[K]: all but the `avoided`, and those whose every alternative surely needs it."""
    blocked = jnp.any((graph.confidence >= SURE) & avoided[None, None], axis=2)
    return ~avoided & ~(graph.known & jnp.all(blocked | ~graph.believed, axis=1))
