"""Policies that see their observations through a function or an encoder."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import jax

from intrinsic_control._core import encoding, masks, observations
from intrinsic_control._core.actor_critic import ActorCritic
from intrinsic_control._core.normalizer import Normalizer
from intrinsic_control.types import Array, Network, Policy, TimeStep, Tree

AnyPolicy = TypeVar("AnyPolicy", bound=Policy)


def viewing(view: Callable[[Tree], Tree], policy: AnyPolicy) -> AnyPolicy:
    """`policy` on `view(a batch of observations)`, with the same parameters. An actor-critic's
    `replay` still takes what it is shown."""

    def see(timestep: TimeStep) -> TimeStep:
        obs, final_obs = (masks.carried(x, view(x)) for x in (timestep.obs, timestep.final_obs))
        return observations.shown(timestep, obs, final_obs)

    return replace(
        policy,
        init=lambda key, timestep: policy.init(key, see(timestep)),
        initial_carry=lambda key, params, step: policy.initial_carry(key, params, see(step)),
        act=lambda key, params, carry, timestep: policy.act(key, params, carry, see(timestep)),
        action_spec=lambda params, timestep: policy.action_spec(params, see(timestep)),
    )


def encoded(head: Policy | ActorCritic, encoder: Network, normalizer: Normalizer | None) -> Policy:
    """`head` on the embeddings of `encoder`, whose inputs `normalizer` scales. The parameters are a
    dict of "encoder", "head" and the normalizer's, and the extras are the head's and the encoder's
    activations."""

    def scaled(params: Tree, timestep: TimeStep) -> TimeStep:
        if not normalizer:
            return timestep
        both = (normalizer.apply(params, obs) for obs in (timestep.obs, timestep.final_obs))
        return observations.shown(timestep, *both)

    def see(params: Tree, timestep: TimeStep) -> tuple[TimeStep, encoding.Encoding]:
        return encoding.encode_timestep(encoder, params["encoder"], scaled(params, timestep))

    def init(key: Array, timestep: TimeStep) -> Tree:
        encoder_key, head_key = jax.random.split(key)
        params = (
            normalizer.init(timestep.obs, observations.reader_for(timestep)) if normalizer else {}
        )
        params["encoder"] = encoding.init(encoder, encoder_key, scaled(params, timestep).obs)
        return {**params, "head": head.init(head_key, see(params, timestep)[0])}

    def initial_carry(key: Array, params: Tree, timestep: TimeStep) -> Tree:
        return head.initial_carry(key, params["head"], see(params, timestep)[0])

    @jax.jit  # An eager call would otherwise compile its branches anew each time.
    def act(key: Array, params: Tree, carry: Tree, timestep: TimeStep) -> tuple[Tree, Tree, Tree]:
        seen, found = see(params, timestep)
        carry, action, extras = head.act(key, params["head"], carry, seen)
        return carry, action, (extras, found.activations)

    def action_spec(params: Tree, timestep: TimeStep) -> Tree:
        return head.action_spec(params["head"], see(params, timestep)[0])

    return Policy(init, initial_carry, act, action_spec=action_spec)
