"""Policies that see their observations through a function or an encoder."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import jax

from intrinsic_control._core import encoding, goals, masks, observations, trees
from intrinsic_control._core.normalizer import Normalizer
from intrinsic_control.types import Array, Network, Policy, TimeStep, Tree


def viewing[AnyPolicy: Policy](view: Callable[[Tree], Tree], policy: AnyPolicy) -> AnyPolicy:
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


@dataclass(frozen=True)
class Front:
    """What comes before a level's policy: a normalizer, then an encoder. Unless they are to
    `encode_goal` too, a worker's goal goes round them."""

    encoder: Network
    normalizer: Normalizer | None
    encode_goal: bool

    def input(self, obs: Tree) -> Tree:
        """The part of `obs` that they read."""
        return obs["obs"] if goals.is_joined(obs) and not self.encode_goal else obs

    def on_input(self, function: Callable[[Tree], Tree], obs: Tree) -> Tree:
        """`obs` with `function` of that part in its place."""
        found = function(self.input(obs))
        return found if self.input(obs) is obs else goals.joined(found, obs["goal"])

    def before(self, head: Policy) -> Policy:
        """The parameters are a dict of "encoder", "head" and the normalizer's. The extras are the
        head's and the encoder's activations."""

        def init(key: Array, timestep: TimeStep) -> Tree:
            (encoder_key, head_key), own, params = jax.random.split(key), self._own(timestep), {}
            if self.normalizer:
                params = self.normalizer.init(own.obs, observations.reader_for(own))
            scaled = self._scaled(params, own).obs
            params["encoder"] = encoding.init(self.encoder, encoder_key, scaled)
            return {**params, "head": head.init(head_key, self._see(params, timestep)[0])}

        def initial_carry(key: Array, params: Tree, timestep: TimeStep) -> Tree:
            return head.initial_carry(key, params["head"], self._see(params, timestep)[0])

        @jax.jit  # An eager call would otherwise compile its branches anew each time.
        def act(key: Array, params: Tree, carry: Tree, timestep: TimeStep) -> Tree:
            seen, activations = self._see(params, timestep)
            carry, action, extras = head.act(key, params["head"], carry, seen)
            return carry, action, (extras, activations)

        def action_spec(params: Tree, timestep: TimeStep) -> Tree:
            return head.action_spec(params["head"], self._see(params, timestep)[0])

        return Policy(init, initial_carry, act, action_spec=action_spec)

    def _own(self, timestep: TimeStep) -> TimeStep:
        if self.input(timestep.obs) is timestep.obs:
            return timestep
        return observations.shown(timestep, timestep.obs["obs"], timestep.final_obs["obs"])

    def _scaled(self, params: Tree, timestep: TimeStep) -> TimeStep:
        if not self.normalizer:
            return timestep
        both = (self.normalizer.apply(params, obs) for obs in (timestep.obs, timestep.final_obs))
        return observations.shown(timestep, *both)

    def _see(self, params: Tree, timestep: TimeStep) -> tuple[TimeStep, Tree]:
        own = self._own(timestep)
        moved: Array | bool = False
        if goals.is_joined(own.obs):  # The step before is valued under the goal that it had.
            new, old = (trees.flatten(obs["goal"]) for obs in (own.obs, own.final_obs))
            moved = (new != old).any(axis=1) & ~own.terminated
        scaled = self._scaled(params, own)
        seen, found = encoding.encode_timestep(self.encoder, params["encoder"], scaled, moved)
        if own is not timestep:
            spec = goals.joined(observations.spec_of(seen), observations.spec_of(timestep)["goal"])
            both = timestep.obs["goal"], timestep.final_obs["goal"]
            views = map(goals.joined, (seen.obs, seen.final_obs), both, strict=True)
            seen = observations.shown(seen, *views, spec=spec)
        return seen, found.activations
