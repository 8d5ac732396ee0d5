"""The networks of FeUdal Networks (Vezhnevets et al., 2017)."""

import jax
import jax.numpy as jnp

from intrinsic_control._core import checks, encoding, masks, trees
from intrinsic_control._core.actor_critic import ActorCritic
from intrinsic_control.networks import dense
from intrinsic_control.networks.action_heads import ActionHead, ActionSpec
from intrinsic_control.networks.recurrent import Readout, recurrent
from intrinsic_control.types import Array, Network, Tree


def with_latent_state(encoder: Network, size: int) -> Network:
    """Adds the space in which a manager points. The embedding becomes a dict of "percept", which
    is `encoder`'s, and "state", [N, `size`], which is also the features."""
    checks.count(size=size)

    def init(key: Array, obs: Tree) -> Tree:
        encoder_key, state_key = jax.random.split(key)
        inner = encoding.init(encoder, encoder_key, obs)
        percept = trees.flatten(masks.inputs(encoding.encode(encoder, inner, obs).embedding))
        return {"percept": inner, "state": dense.init(state_key, percept.shape[1], size)}

    def apply(params: Tree, obs: Tree, known: Tree = None) -> encoding.Encoding:
        inner = encoding.encode(encoder, params["percept"], obs, known)
        percept = masks.inputs(inner.embedding)
        state = jax.nn.relu(dense.apply(params["state"], trees.flatten(percept)))
        embedding = {"percept": percept, "state": state}
        return encoding.Encoding(embedding, state, inner.activations)

    def observe(params: Tree, obs: Tree) -> Tree:
        return {**params, "percept": encoding.observe(encoder, params["percept"], obs)}

    return encoding.Encoder(init, apply).observing(observe)


def directed_worker(
    action_spec: ActionSpec, *, width: int = 256, goal_width: int = 16
) -> ActorCritic:
    """A worker under an `options.directing_manager`, whose policy cannot ignore the goal.

    Its LSTM reads the percept, and gives a matrix U. The policy's outputs are U·w, where w is a
    linear map without bias, to `goal_width` numbers, of the mean of the recent directions.
    """
    head = ActionHead(action_spec)
    checks.count(goal_width=goal_width)

    def init(keys: Array, obs: Tree, x: Array) -> Tree:
        (policy_key, goal_key), read = jax.random.split(keys[0]), width + x.shape[-1]
        return {
            "goal": dense.init(goal_key, obs["goal"].directions.shape[-1], goal_width)["kernel"],
            "policy": dense.init(policy_key, read, goal_width * head.size, norm=0.01),
            "value": dense.init(keys[1], read, goal_width + 1, norm=0.1),
        }

    def apply(params: Tree, obs: Tree, x: Array, hidden: Array) -> tuple[Array, Array]:
        w = obs["goal"].directions.mean(-2) @ params["goal"]
        hidden = jnp.concatenate([hidden, x], axis=-1)
        matrix = dense.apply(params["policy"], hidden).reshape(*w.shape, -1)
        value = dense.apply(params["value"], hidden)
        value = value[..., :1] + jnp.sum(value[..., 1:] * w, axis=-1, keepdims=True)
        return jnp.sum(matrix * w[..., None], axis=-2), value

    return recurrent(
        head, Readout(init, apply), sees=lambda obs: obs["obs"]["percept"], width=width
    )
