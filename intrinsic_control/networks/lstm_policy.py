"""The recurrent actor-critic that serves as worker, manager or flat agent."""

import math
from dataclasses import replace

import jax
import jax.numpy as jnp

from intrinsic_control._core import checks, observations
from intrinsic_control._core.actor_critic import ActorCritic
from intrinsic_control.networks import dense
from intrinsic_control.networks.action_heads import ActionHead, ActionSpec, require_goals
from intrinsic_control.networks.recurrent import Readout, recurrent
from intrinsic_control.types import Array, Box, Sphere, TimeStep, Tree


def lstm_policy(
    action_spec: ActionSpec,
    *,
    num_goals: int | None = None,
    width: int = 256,
    skip: bool = False,
    head_per_goal: bool = False,
    num_values: int = 1,
    dilation: int = 1,
) -> ActorCritic:
    """An LSTM over the observation, the last action and its reward; linear policy and value.

    Args:
        action_spec: any spec, or a number of actions. Categories, bits and a `Box` of integers get
            softmaxes. A `Box` of floats gets a Gaussian with a learned deviation, which at first
            spans the bounds, and whose draws are clipped to them.
            A `Sphere` gets a direction.
        num_goals: for a worker with `Discrete` goals, their number; `obs["goal"]` becomes a scaled
            one-hot. All other leaves of the observation are joined, with categories one-hot.
        skip: let the policy and the value read the LSTM's input as well as its output.
        head_per_goal: add to the shared policy and value layers one of each goal's own. The shared
            ones learn what all goals have in common, such as the environment's reward.
        num_values: 2 gives a bonus a value of its own; values are then [..., 2].
        dilation: keep this many memories, which take turns, and read their mean output. A gradient
            then reaches that many times further back (Vezhnevets et al., 2017).
    """
    head = ActionHead(action_spec)
    checks.count(num_values=num_values, num_goals=1 if num_goals is None else num_goals)
    heads = 1 + num_goals if head_per_goal and num_goals else 1

    def init(keys: Array, obs: Tree, x: Array) -> Tree:
        def layer(key: Array, outputs: int, norm: float) -> dense.Layer:
            # The goals' own layers start at zero, or their differences would pass for advantages.
            own = [(0, 0), (0, (heads - 1) * outputs)]
            shared = dense.init(key, width + skip * x.shape[-1], outputs, norm=norm)
            return jax.tree.map(lambda leaf: jnp.pad(leaf, own[-leaf.ndim :]), shared)

        # A short vector would change its direction wildly.
        norm = 1.0 if isinstance(action_spec, Sphere) else 0.01
        return {"policy": layer(keys[0], head.size, norm), "value": layer(keys[1], num_values, 1.0)}

    def apply(params: Tree, obs: Tree, x: Array, hidden: Array) -> tuple[Array, Array]:
        hidden = jnp.concatenate([hidden, x], axis=-1) if skip else hidden

        def read(layer: dense.Layer) -> Array:
            outputs = dense.apply(layer, hidden)
            if heads == 1:
                return outputs
            outputs = outputs.reshape(*hidden.shape[:-1], heads, -1)
            own = jnp.take_along_axis(outputs, 1 + obs["goal"][..., None, None], axis=-2)
            return outputs[..., 0, :] + own[..., 0, :]

        return read(params["policy"]), read(params["value"])

    def sees(obs: Tree) -> Tree:
        if num_goals is None:
            return obs
        # Scaled to a mean square of 1, or hundreds of other inputs would drown it for a long time.
        return {**obs, "goal": math.sqrt(num_goals) * jax.nn.one_hot(obs["goal"], num_goals)}

    policy = recurrent(head, Readout(init, apply), sees=sees, width=width, dilation=dilation)

    def checked_init(key: Array, timestep: TimeStep) -> Tree:
        spec = observations.spec_of(timestep)
        goal = spec.get("goal") if isinstance(spec, dict) else None
        if num_goals:
            require_goals(goal, num_goals)
        elif isinstance(goal, Box) and not goal.shape and jnp.issubdtype(goal.dtype, jnp.integer):
            raise checks.UsageError("give lstm_policy num_goals, as its goals are discrete")
        return policy.init(key, timestep)

    return replace(policy, init=checked_init)
