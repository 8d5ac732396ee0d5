"""Bonuses that remember where each environment has been. They need their steps in order."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp

from intrinsic_control import rewards
from intrinsic_control._core import checks, moments, trees
from intrinsic_control.bonuses import combinators, dynamics, recall
from intrinsic_control.bonuses.assembly import Model, Rule, assemble
from intrinsic_control.bonuses.dynamics import ActionSpec
from intrinsic_control.bonuses.novelty import distillation, rnd
from intrinsic_control.types import Array, Bonus, Network, Scalar, Transition, Tree


def e3b(
    action_spec: ActionSpec,
    *,
    encoder: Network | None = None,
    width: int = 256,
    ridge: Scalar = 0.1,
    **training: Any,
) -> Bonus:
    """Elliptical episodic bonuses (Henaff et al., 2022): φ(s′)ᵀ C⁻¹ φ(s′), where C is `ridge`·I
    plus φφᵀ for each earlier state of the episode. φ and the other arguments are as for `icm`."""
    checks.positive(ridge=ridge)

    def identity(size: int) -> Array:
        return (jnp.eye(size) / ridge**0.5).astype(jnp.float32)

    def blank(steps: Transition) -> Array:
        num_envs, size = steps.obs.shape[1:]
        return jnp.tile(identity(size), (num_envs, 1, 1))

    # We keep R with C⁻¹ = RᵀR. Rounding would in time make C⁻¹ itself indefinite.
    def visit(root: Array, step: tuple[Array, ...]) -> tuple[Array, Array]:
        before, after, done, counted = step
        whitened = jnp.dot(root, jnp.where(counted, before, 0.0), precision="highest")
        grown = 1 + jnp.sum(whitened**2)
        back = jnp.dot(whitened, root, precision="highest")
        root -= jnp.outer(whitened / (grown + jnp.sqrt(grown)), back)
        score = jnp.sum(jnp.dot(root, after, precision="highest") ** 2)
        return jnp.where(done, identity(len(root)), root.astype(jnp.float32)), score

    def play(roots: Array, steps: Transition, mask: Array) -> tuple[Array, Array]:
        streams = [x.swapaxes(0, 1) for x in (steps.obs, steps.next_obs, steps.done, mask)]
        roots, scores = jax.vmap(lambda root, stream: jax.lax.scan(visit, root, stream))(
            roots, tuple(streams)
        )
        return roots, scores.T

    rule = Rule(
        score=lambda params, roots, steps: play(roots, steps, _all(steps))[1],
        init=blank,
        remember=lambda roots, steps, mask: play(roots, steps, mask)[0],
        per_env=True,
    )
    model = dynamics.controllable(action_spec, encoder, width, gain=1 / 8)  # A length of 1.
    return assemble(model, rule, **training)


def pseudo_counts(
    action_spec: ActionSpec,
    *,
    encoder: Network | None = None,
    width: int = 256,
    neighbours: int = 10,
    capacity: int = 1000,
    epsilon: Scalar = 1e-4,
    cluster: Scalar = 8e-3,
    floor: Scalar = 1e-3,
    **training: Any,
) -> Bonus:
    """The episodic reward of Never Give Up (Badia et al., 2020): 1 / (√ΣK + `floor`).

    The sum is over the nearest `neighbours` of φ(s′) among the last `capacity` states of the
    episode. K = ε / (max(d² / d̄² − `cluster`, 0) + ε), where d̄² is the running mean of such
    squared distances. φ and the other arguments are as for `icm`.
    """
    checks.count(neighbours=neighbours)
    checks.count(neighbours, capacity=capacity)
    checks.positive(epsilon=epsilon, floor=floor)
    checks.in_range(cluster=cluster)

    def score(params: Tree, memory: Tree, steps: Transition) -> Array:
        recent, usual = memory
        squared = recall.nearest(recent, steps, _all(steps), neighbours)
        relative = squared / jnp.where(usual.mean > 0, usual.mean, 1.0)
        kernel = epsilon / (jnp.maximum(relative - cluster, 0.0) + epsilon)
        return 1 / (jnp.sqrt(kernel.sum(-1)) + floor)

    def remember(memory: Tree, steps: Transition, mask: Array) -> Tree:
        recent, usual = memory
        squared = recall.nearest(recent, steps, mask, neighbours)
        counted = (jnp.isfinite(squared) & mask[..., None]).ravel()
        # The embedding's scale changes as it learns, so old distances fade.
        usual = moments.update(usual, squared.ravel(), mask=counted, memory=100_000)
        return recall.store(recent, steps, mask), usual

    rule = Rule(score, lambda steps: (recall.init(steps, capacity), moments.init()), remember, True)
    model = dynamics.controllable(action_spec, encoder, width, gain=None)
    return assemble(model, rule, **training)


def ngu(
    action_spec: ActionSpec, *, most: Scalar = 5.0, warmup: int = 100, **settings: Any
) -> Bonus:
    """Never Give Up: `pseudo_counts` times 1 + (RND's error − its mean) / its deviation, which is
    kept between 1 and `most`. `warmup` is as for `normalized`, the rest as for `pseudo_counts`."""
    checks.in_range(1, most=most)
    shared = {name: settings[name] for name in {"encoder", "optimizer", "batch_size"} & {*settings}}
    unusual = combinators.normalized(rnd(**shared), center=True, warmup=warmup)
    lifelong = combinators.transformed(unusual, lambda score: jnp.clip(1 + score, 1, most))
    episodic = pseudo_counts(action_spec, **settings)
    return combinators.product({"episodic": episodic, "lifelong": lifelong})


def episodic_counts(*, capacity: int = 1000) -> Bonus:
    """1 / √n, where n counts the visits to exactly s′ among the last `capacity` states of the
    episode, and this one. It suits discrete states; continuous ones always score 1."""
    checks.count(capacity=capacity)

    def init(key: Array, obs: Array) -> Tree:
        return {"fixed": jax.random.bits(key, (1, trees.flatten(obs).shape[1]), jnp.uint32) | 1}

    def fingerprint(params: Tree, obs: Array) -> Array:
        obs = trees.flatten(obs)
        bits = jnp.where(obs == 0, 0, obs.view(jnp.uint32))
        # Small whole numbers differ only in their high bits, which a product would lose.
        return jnp.sum((bits ^ (bits >> 15)) * params["fixed"], axis=1, dtype=jnp.uint32)

    def rarity(
        recent: recall.Recent, obs: Array, next_obs: Array, done: Array, mask: Array
    ) -> Array:
        items, seen = recall.visible(recent, obs, done, mask)
        visits = jnp.sum(seen & (items[None] == next_obs[:, None]), 1, dtype=jnp.float32)
        return jax.lax.rsqrt(1 + visits)

    rule = Rule(
        score=lambda params, recent, steps: recall.compare(rarity, recent, steps, _all(steps)),
        init=lambda steps: recall.init(steps, capacity),
        remember=recall.store,
        per_env=True,
    )
    return assemble(Model(init, fingerprint), rule, clip=jnp.inf, settle=0)


def ride(
    action_spec: ActionSpec,
    *,
    encoder: Network | None = None,
    width: int = 256,
    capacity: int = 1000,
    first_visit: bool = True,
    **training: Any,
) -> Bonus:
    """Rewarding impact-driven exploration (Raileanu and Rocktäschel, 2020): ‖φ(s′) − φ(s)‖, at an
    episode's `first_visit` to s′. φ learns from an inverse and a forward model; the other arguments
    are as for `icm`.

    Without `first_visit`, the factor is the paper's, `episodic_counts`. That falls so slowly that
    turning on the spot pays better than a walk to a door.
    """
    rule = Rule(lambda params, memory, steps: rewards.goal_distance(steps.obs, steps.next_obs))
    model = dynamics.controllable(action_spec, encoder, width, forward="shared")
    impact, counts = assemble(model, rule, **training), episodic_counts(capacity=capacity)

    def score(state: Tree, steps: Transition) -> Array:
        rarity = counts.score(state["rarity"], steps)
        # A state of format 1 has no forward model, and goes on as it began.
        gated = first_visit and "forward" in state["impact"].params
        return impact.score(state["impact"], steps) * (_is_first(rarity) if gated else rarity)

    return replace(combinators.product({"impact": impact, "rarity": counts}), score=score)


def noveld(
    *,
    encoder: Network | None = None,
    newest_frame: bool | None = None,
    alpha: Scalar = 0.5,
    capacity: int = 1000,
    **training: Any,
) -> Bonus:
    """NovelD (Zhang et al., 2021): max(n(s′) − `alpha` · n(s), 0), where n is the root of the error
    of `rnd`, whose other arguments it takes. It pays for crossing into the unknown, and only at an
    episode's first visit to s′, as `episodic_counts` tells."""
    checks.in_range(alpha=alpha)

    def score(params: Tree, memory: Tree, steps: Transition) -> Array:
        return jax.nn.relu(jnp.sqrt(steps.next_obs) - alpha * jnp.sqrt(steps.obs))

    gain = assemble(distillation(encoder), Rule(score), newest_frame=newest_frame, **training)
    first = combinators.transformed(episodic_counts(capacity=capacity), _is_first)
    return combinators.product({"gain": gain, "first_visit": first})


def re3(*, encoder: Network | None = None, neighbours: int = 3, capacity: int = 1000) -> Bonus:
    """Random encoders for efficient exploration (Seo et al., 2021): log(1 + d), where d is the
    distance in a fixed random embedding from s′ to the furthest of its nearest `neighbours`.

    They are sought among the last `capacity` states of the same environment, across episodes.
    """
    checks.count(neighbours=neighbours)
    checks.count(neighbours, capacity=capacity)

    def endless(steps: Transition) -> Transition:
        return steps._replace(terminated=~_all(steps), truncated=~_all(steps))

    def score(params: Tree, recent: recall.Recent, steps: Transition) -> Array:
        squared = recall.nearest(recent, endless(steps), _all(steps), neighbours)
        return jnp.log1p(jnp.sqrt(jnp.max(squared, -1, where=jnp.isfinite(squared), initial=0.0)))

    rule = Rule(
        score=score,
        init=lambda steps: recall.init(steps, capacity),
        remember=lambda recent, steps, mask: recall.store(recent, endless(steps), mask),
        per_env=True,
    )
    return assemble(dynamics.fixed(encoder), rule)


def _is_first(rarity: Array) -> Array:
    """The second visit counts 0.71. Unlike a comparison, this keeps a NaN."""
    return jnp.floor(rarity + 0.1)


def _all(steps: Transition) -> Array:
    return jnp.ones(steps.reward.shape, bool)
