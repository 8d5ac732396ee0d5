"""A2C and PPO, for recurrent or memoryless policies with discrete or continuous actions.

Both update on an `actor_critic.Experience`, and minimise the mean over its steps of
policy loss + value_weight · (V − R)² − entropy_weight · H. Where a policy has a value for each
of several rewards, their advantages and value losses add up, and each may have its own discount.
Where each of those rewards has its own level of policy, each level gets only its own advantage.

A `log_barrier_weight` adds that times KL(uniform ‖ π) of the discrete actions (Agarwal et al.,
2021). Under entropy alone, an action that is useless at first becomes exponentially rare, and is
then never tried where it would help. Under the barrier it becomes rare only in proportion.
For a Gaussian the barrier is −Σ log σ, which acts as entropy does.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from intrinsic_control import returns
from intrinsic_control._core import checks, devices, encoding, trees
from intrinsic_control._core.actor_critic import Experience
from intrinsic_control.types import Array, Learner, Metrics, Scalar, Tree


def a2c(
    optimizer: optax.GradientTransformation,
    *,
    discount: Scalar = 0.99,
    gae_lambda: Scalar = 1.0,
    value_weight: Scalar = 0.25,
    entropy_weight: Scalar = 0.01,
    log_barrier_weight: Scalar | None = None,
    standardize_advantages: bool = False,
) -> Learner:
    """Advantage actor-critic, the synchronous form of A3C: one step on −A · log π per batch."""
    objective = _Objective(
        lambda log_ratio, advantages: log_ratio * advantages,
        discount,
        gae_lambda,
        value_weight,
        entropy_weight,
        log_barrier_weight,
        standardize_advantages,
    ).checked()

    def update(
        key: Array, state: Tree, params: Tree, batch: Experience
    ) -> tuple[Tree, Tree, Metrics]:
        return objective.descend(optimizer, state, params, batch, objective.advantages(batch))

    return Learner(lambda key, params, batch: optimizer.init(params), update)


def ppo(
    optimizer: optax.GradientTransformation,
    *,
    discount: Scalar = 0.99,
    gae_lambda: Scalar = 0.95,
    value_weight: Scalar = 0.25,
    entropy_weight: Scalar = 0.01,
    log_barrier_weight: Scalar | None = None,
    standardize_advantages: bool = True,
    clip: Scalar = 0.2,
    epochs: int = 4,
    minibatches: int = 4,
) -> Learner:
    """Proximal policy optimisation with the clipped objective.

    A minibatch holds whole sequences of some environments, so `minibatches` must divide their
    number.
    """
    checks.positive(clip=clip)
    checks.count(epochs=epochs, minibatches=minibatches)

    def surrogate(log_ratio: Array, advantages: Array) -> Array:
        ratio = jnp.exp(log_ratio)
        return jnp.minimum(ratio * advantages, jnp.clip(ratio, 1 - clip, 1 + clip) * advantages)

    objective = _Objective(
        surrogate,
        discount,
        gae_lambda,
        value_weight,
        entropy_weight,
        log_barrier_weight,
        standardize_advantages,
    ).checked()

    def update(
        key: Array, state: Tree, params: Tree, batch: Experience
    ) -> tuple[Tree, Tree, Metrics]:
        num_envs = batch.reward.shape[1]
        if num_envs % minibatches:
            raise checks.UsageError(
                f"minibatches ({minibatches}) must divide the number of environments ({num_envs})"
            )
        # The activations go stale with the first step.
        steps = batch._replace(activations=None, env_steps=None), objective.advantages(batch)

        def once(learned: tuple[Tree, Tree], envs: Array) -> tuple[tuple[Tree, Tree], Metrics]:
            part, advantages = devices.shard(trees.index(steps, (slice(None), envs)), axis=1)
            part = part._replace(env_steps=batch.env_steps)
            state, params, metrics = objective.descend(optimizer, *learned, part, advantages)
            return (state, params), metrics

        in_order = jnp.tile(jnp.arange(num_envs), (epochs, 1))
        shuffled = jax.random.permutation(key, in_order, axis=1, independent=True)
        (state, params), metrics = jax.lax.scan(
            once, (state, params), shuffled.reshape(epochs * minibatches, -1)
        )
        return state, params, jax.tree.map(jnp.mean, metrics)

    return Learner(lambda key, params, batch: optimizer.init(params), update)


class _Objective(NamedTuple):
    surrogate: Callable[[Array, Array], Array]
    """(log π − log π_old, advantages) -> what the policy maximises"""
    discount: Scalar
    gae_lambda: Scalar
    value_weight: Scalar
    entropy_weight: Scalar
    log_barrier_weight: Scalar | None
    standardize_advantages: bool

    def checked(self) -> _Objective:
        checks.in_range(0, 1, discount=self.discount, gae_lambda=self.gae_lambda)
        checks.in_range(value_weight=self.value_weight, entropy_weight=self.entropy_weight)
        if self.log_barrier_weight is not None:
            checks.in_range(log_barrier_weight=self.log_barrier_weight)
        return self

    def advantages(self, batch: Experience) -> Array:
        def of_one_env(discount: Array, *stream: Array) -> Array:
            return returns.gae(*stream, discount=discount, gae_lambda=self.gae_lambda)

        values = batch.choices.value
        checks.same_shape(value=values, reward=batch.reward)
        checks.shape(values.shape[2:][: jnp.ndim(self.discount)], discount=self.discount)
        mask = jnp.expand_dims(batch.mask, range(2, values.ndim))
        # A step that did not happen has no error, and passes none back.
        streams = (
            jnp.broadcast_to(self.discount, values.shape) * batch.discount,
            jnp.where(mask, batch.reward, values),
            values,
            batch.next_value,
            batch.terminated | ~mask,
            batch.truncated,
        )
        side_by_side = (stream.reshape(len(values), -1) for stream in streams)
        return jax.vmap(of_one_env, in_axes=1, out_axes=1)(*side_by_side).reshape(values.shape)

    def loss(self, params: Tree, batch: Experience, advantages: Array) -> tuple[Array, Metrics]:
        choices = batch.choices
        distribution, value, *others = batch.predict(params, batch.obs, choices, batch.activations)
        checks.same_shape(value=value, reward=batch.reward)
        log_ratio = distribution.log_prob(choices.sample) - choices.log_prob
        errors = value - (choices.value + advantages)
        advantages = advantages.sum(range(log_ratio.ndim, value.ndim))
        if self.standardize_advantages:
            standardize = partial(returns.standardize, mask=batch.mask)
            advantages = (jax.vmap(standardize, 2, 2) if log_ratio.ndim > 2 else standardize)(
                advantages
            )
        log_ratio = trees.select(~batch.mask, jnp.zeros_like(log_ratio), log_ratio)
        extra: Metrics = others[0] if others else {}
        terms = {
            "policy_loss": -self.surrogate(log_ratio, advantages),
            "value_loss": jnp.square(errors),
            "entropy": distribution.entropy(),
            "kl": jnp.expm1(log_ratio) - log_ratio,
            **extra,
        }
        if self.log_barrier_weight is not None:
            terms["log_barrier"] = distribution.log_barrier()
        means = {
            name: returns.masked_mean(x.sum(range(2, x.ndim)), batch.mask)
            for name, x in terms.items()
        }
        loss = means["policy_loss"] + self.value_weight * means["value_loss"]
        if self.log_barrier_weight is not None:
            loss += self.log_barrier_weight * means["log_barrier"]
        return loss - self.entropy_weight * means["entropy"] + sum(means[x] for x in extra), means

    def descend(
        self,
        optimizer: optax.GradientTransformation,
        state: Tree,
        params: Tree,
        batch: Experience,
        advantages: Array,
    ) -> tuple[Tree, Tree, Metrics]:
        gradients, metrics = jax.grad(self.loss, has_aux=True)(params, batch, advantages)
        clock = {} if batch.env_steps is None else {"env_steps": batch.env_steps}
        update = optax.with_extra_args_support(optimizer).update
        updates, state = update(gradients, state, params, **clock)
        return state, optax.apply_updates(params, encoding.trainable(updates)), metrics
