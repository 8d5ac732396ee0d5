"""The actor-critic round an LSTM, which the recurrent policies share."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from intrinsic_control._core import checks, exploration, masks, observations, trees
from intrinsic_control._core.actor_critic import ActorCritic, Choice
from intrinsic_control._core.distributions import Distribution
from intrinsic_control.networks import lstm
from intrinsic_control.networks.action_heads import ActionHead, one_or_more
from intrinsic_control.types import Array, TimeStep, Tree


class Readout(NamedTuple):
    """What lies on top of the LSTM."""

    init: Callable[[Array, Tree, Array], dict[str, Tree]]
    """(two keys, obs, the LSTM's input) -> params"""
    apply: Callable[[Tree, Tree, Array, Array], tuple[Array, Array]]
    """(params, obs, the LSTM's input, its output) -> (the policy's outputs, values)"""


class _Carry(NamedTuple):
    memory: lstm.Memory
    action: Array
    """The last one, as a vector."""
    started: Array


class _Context(NamedTuple):
    memory: lstm.Memory
    previous: Array
    """The last action and its reward; zeros at the start of an episode."""


def recurrent(
    head: ActionHead,
    readout: Readout,
    *,
    sees: Callable[[Tree], Tree],
    width: int,
    dilation: int = 1,
) -> ActorCritic:
    """The LSTM reads all leaves of `sees(obs)`, the last action and its reward."""
    checks.count(width=width, dilation=dilation)
    size = head.size

    def inputs(params: Tree, obs: Tree, previous: Array) -> Array:
        leaves = jax.tree.leaves((observations.prepare(params, sees(masks.inputs(obs))), previous))
        flat = [jnp.reshape(leaf, (*previous.shape[:-1], -1)) for leaf in leaves]
        return jnp.concatenate(flat, axis=-1, dtype=jnp.float32)

    def predict(params: Tree, obs: Tree, x: Array, hidden: Array) -> tuple[Distribution, Array]:
        outputs, values = readout.apply(params, obs, x, hidden)
        return head.distribution(params, outputs, masks.available(obs)), one_or_more(values)

    def init(key: Array, timestep: TimeStep) -> Tree:
        keys = jax.random.split(key, 3)
        seen = sees(masks.inputs(timestep.obs))
        spec = observations.spec_of_view(observations.spec_of(timestep), timestep.obs, seen)
        held = observations.attach({}, reader=observations.reader(spec))
        x = inputs(held, timestep.obs, jnp.zeros((len(timestep.reward), size + 1)))
        own = readout.init(keys[1:], timestep.obs, x)
        return {"lstm": lstm.init(keys[0], x.shape[-1], width), **own, **head.init(), **held}

    def initial_carry(key: Array, params: Tree, timestep: TimeStep) -> _Carry:
        count = len(timestep.reward)
        action = jnp.zeros((count, size), jnp.float32)
        return _Carry(lstm.blank(count, width, dilation), action, jnp.zeros(count, bool))

    @jax.jit  # An eager call would otherwise compile its branches anew each time.
    def act(
        key: Array, params: Tree, carry: _Carry, timestep: TimeStep
    ) -> tuple[_Carry, Array, Choice]:
        first = timestep.done | ~carry.started
        last = jnp.concatenate([carry.action, timestep.reward[:, None]], axis=1, dtype=jnp.float32)
        context = _Context(carry.memory, last)
        context = trees.select(first, jax.tree.map(jnp.zeros_like, context), context)
        x = inputs(params, timestep.obs, context.previous)
        memory = lstm.step(params["lstm"], context.memory, x)
        distribution, value = predict(params, timestep.obs, x, memory.output)
        sample = exploration.draw(key, distribution, timestep)

        # An episode or a goal that has just ended leaves a second state to be valued.
        final_x = inputs(params, timestep.final_obs, last)
        apart = ~timestep.terminated & (first | (final_x != x).any(axis=1))

        def value_final() -> Array:
            hidden = lstm.step(params["lstm"], carry.memory, final_x).output
            return trees.select(
                apart, predict(params, timestep.final_obs, final_x, hidden)[1], value
            )

        choice = Choice(
            sample=sample,
            log_prob=distribution.log_prob(sample),
            value=value,
            context=context,
            first=first,
            reward=last[:, -1],
            terminated=timestep.terminated,
            final_value=jax.lax.cond(trees.anywhere(apart), value_final, lambda: value),
        )
        action, vector = head.action(params, sample)
        return _Carry(memory, vector, jnp.ones_like(first)), action, choice

    def replay(params: Tree, obs: Tree, choices: Choice) -> tuple[Distribution, Array]:
        memory = trees.index(choices.context.memory, 0)
        xs = inputs(params, obs, choices.context.previous)
        return predict(params, obs, xs, lstm.unroll(params["lstm"], memory, xs, choices.first))

    return ActorCritic(init, initial_carry, act, replay, action_spec=lambda *_: head.spec)
