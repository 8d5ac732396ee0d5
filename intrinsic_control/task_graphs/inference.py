"""Infers an AND/OR graph from trials, by sequential covering with Bayes factors.

A task is taken to succeed at some unknown rate where one of its alternatives is met, and
otherwise only by a fluke. Unlike MSGI (Sohn et al., 2020), this needs no signal of eligibility.
Counts are [failures, successes], and one task's trials are [2, memory].
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from intrinsic_control._core import checks
from intrinsic_control.task_graphs.evidence import Evidence
from intrinsic_control.task_graphs.prerequisites import SURE, Prerequisites
from intrinsic_control.types import Array, ArrayLike, Scalar, Tree

_LOG_ODDS_FOR_SPLIT = 3.0
_LOG_ODDS_AGAINST_PAIR = 1.5
_LOG_ODDS_AGAINST_ALTERNATIVE = 4.0  # It is chosen to fit its own successes.


def infer_prerequisites(
    evidence: Evidence,
    *,
    among: ArrayLike | None = None,
    alternatives: int = 16,
    fluke: Scalar = 0.02,
) -> Prerequisites:
    """The prerequisites that best explain `evidence`.

    An alternative holds every task that all its successes had in common. Such an edge may be mere
    habit, so its confidence is 0.5 until trials without that task have failed.

    Args:
        among: [K], the tasks to consider. The others are unknown, and nothing needs them.
        alternatives: one more than a task can have. With too few, it seems to need nothing.
        fluke: how often a task is recorded as a success although none of its alternatives is met,
            as a share of its usual success rate.
    """
    count = len(evidence.counts)
    among = jnp.ones(count, bool) if among is None else jnp.asarray(among, bool)
    checks.shape((count,), among=among)
    checks.count(alternatives=alternatives)
    checks.in_range(1e-6, 0.5, fluke=fluke)
    return _infer(evidence, among, fluke, alternatives)


@partial(jax.jit, static_argnums=3)
def _infer(evidence: Evidence, among: Array, fluke: Scalar, alternatives: int) -> Prerequisites:
    trials = evidence.done | ~among[None, None, None], evidence.stored & among[:, None, None]
    members, support, chance = jax.lax.map(lambda own: _cover(fluke, alternatives, *own), trials)
    members &= among[None, None]
    found = Prerequisites(members, support, jnp.zeros(members.shape), jnp.zeros(support.shape))
    # Leaving a task out leaves out all that needs it.
    apart = (~found.necessary & ~jnp.eye(len(among), dtype=bool)).astype(jnp.float32)
    each = *trials, members, support, chance
    return Prerequisites(members, support, *jax.lax.map(lambda own: _judge(apart, *own), each))


def _cover(fluke: Scalar, alternatives: int, done: Array, stored: Array) -> tuple[Array, ...]:
    """One task's alternatives [A, K], their support [A], and the chance of a fluke."""
    lacks, count = (~done).astype(jnp.float32), done.shape[2]
    marginal = partial(_log_marginal, stored.size)

    def split(loop: tuple[Array, Array]) -> tuple[Array, Array]:
        """Finds the task, or the pair, without which success is most clearly rarer."""
        covered, _ = loop
        neither = jnp.einsum("smi,smj->sij", lacks * covered[..., None], lacks)
        total = covered.sum(axis=1, dtype=jnp.float32)[:, None, None]
        either = total - neither
        odds = marginal(either) + marginal(neither) - marginal(total)
        odds -= _LOG_ODDS_AGAINST_PAIR * (1 - jnp.eye(count))
        without = jnp.diag(neither[1])
        # Of a pair, the task with more successes is kept. It must tell some trials apart.
        fit = (without[:, None] <= without[None]) & (jnp.diag(neither.sum(0)) > 0)[:, None]
        odds = jnp.where(fit & (either[1] * neither[0] > neither[1] * either[0]), odds, -jnp.inf)
        clear = odds.max() > _LOG_ODDS_FOR_SPLIT
        return covered & (done[..., odds.argmax() // count] | ~clear), clear

    def add_alternative(loop: Tree) -> Tree:
        number, left, members, counts = loop
        # The last takes all that is left: should that be general, it absorbs the others.
        covered = jax.lax.while_loop(lambda x: x[1], split, (left, number < alternatives - 1))[0]
        shared = jnp.all(done[1] | ~covered[1, :, None], axis=0)
        covered = left & (lacks @ shared.astype(jnp.float32) == 0)
        counts = counts.at[:, number].set(covered.sum(axis=1, dtype=jnp.float32))
        return number + 1, left & ~covered, members.at[number].set(shared), counts

    blank = jnp.zeros((alternatives, count), bool), jnp.zeros((2, alternatives), jnp.float32)
    members, counts = jax.lax.while_loop(
        lambda loop: loop[1][1].any(), add_alternative, (jnp.int32(0), stored, *blank)
    )[2:]
    order, main = jnp.arange(alternatives), counts[1].argmax()
    chance = fluke * (counts[1, main] + 1) / (counts[:, main].sum() + 2)
    odds = marginal(counts) - _log_likelihood(counts, chance) - _LOG_ODDS_AGAINST_ALTERNATIVE
    support = (counts[1] > 0) * jnp.where(order == main, 1.0, jax.nn.sigmoid(odds))
    # Row a, column b: b asks for no more than a. A later one covers new trials, so none are equal.
    general = jnp.all(members[:, None] | ~members[None], axis=2) & (order[None] != order[:, None])
    absorbs = general & (support > 0.5)[None]
    support = jnp.maximum(support, jnp.max(absorbs * support[:, None], axis=0))
    support = jnp.where(absorbs.any(axis=1) | (support < 0.05), 0.0, support)
    return members & (support > 0)[:, None], support.astype(jnp.float32), chance


def _judge(
    apart: Array, done: Array, stored: Array, members: Array, support: Array, chance: Array
) -> tuple[Array, Array]:
    """One task's `confidence` [A, K], from the trials that lacked only that member, and `joint`."""
    lacks = (~done).astype(jnp.float32)
    marginal = partial(_log_marginal, stored.size)

    def meets(sets: Array) -> Array:
        return jnp.einsum("smk,ak->sam", lacks, sets.astype(jnp.float32)) == 0

    met = meets(members) & stored[:, None]
    unexplained = stored & ~jnp.any(met & (support > 0.5)[None, :, None], axis=1)
    within = met.sum(axis=2, dtype=jnp.float32)[..., None]

    def posterior(without: Array) -> Array:
        needed = marginal(within) + _log_likelihood(without, chance)
        return jax.nn.sigmoid(needed - marginal(within + without)).astype(jnp.float32)

    def count_tests(number: Array, counts: Array) -> Array:
        missing = lacks * unexplained[..., None] * members[number][None, None]
        return counts.at[:, number].set(jnp.sum(missing * (missing @ apart == 0), axis=1))

    used = jnp.max((support > 0) * jnp.arange(1, len(support) + 1))
    tests = jax.lax.fori_loop(0, used, count_tests, jnp.zeros((2, *members.shape), jnp.float32))
    confidence = members * posterior(tests)
    rest = meets(confidence >= SURE) & unexplained[:, None] & ~met
    return confidence, posterior(rest.sum(axis=2, dtype=jnp.float32)[..., None])[:, 0]


def _log_marginal(most: int, counts: Array) -> Array:
    """Of up to `most` trials, under a uniform prior on the success rate."""
    logs = np.log(np.arange(most + 2).clip(1))
    factorials = jnp.asarray(np.cumsum(logs), jnp.float32)  # Several times faster than `gammaln`.
    failures, successes = counts.astype(jnp.int32)
    return factorials[failures] + factorials[successes] - factorials[failures + successes + 1]


def _log_likelihood(counts: Array, rate: Array) -> Array:
    return counts[0] * jnp.log1p(-rate) + counts[1] * jnp.log(rate)
