"""Encoders whose one pass over a frame serves for acting, for the reward and for the gradient.

An encoder is a `Network` over a batch of observations. It may return a plain array, or an
`Encoding`. One that returns `activations` accepts them back as a third argument, also when
several batches and their activations have been joined along the first axis. A mask of what is
available goes round an encoder, to the policy.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp

from intrinsic_control._core import masks, moments, observations, trees
from intrinsic_control.types import Array, Network, TimeStep, Tree

IDENTITY = Network(init=lambda key, obs: {}, apply=lambda params, obs: obs)


class Encoding(NamedTuple):
    embedding: Tree
    """[N, ...]: what policies see."""
    features: Tree
    """[N, K]: what feature control tries to change."""
    activations: Tree = None
    """What the encoder needs in order to find its gradient without another forward pass."""


class Encoder(Network):
    """An encoder that may keep running moments among its parameters, and is shown masks too."""

    observe: Callable[[Tree, Tree], Tree] = staticmethod(lambda params, obs: params)
    """(params, obs) -> params, with `obs` added to the moments"""

    def observing(self, observe: Callable[[Tree, Tree], Tree]) -> Self:
        self.observe = observe
        return self

    def _replace(self, /, **fields: Any) -> Self:
        return super()._replace(**fields).observing(self.observe)


def init(encoder: Network, key: Array, obs: Tree) -> Tree:
    """The parameters of any encoder."""
    return encoder.init(key, _given(encoder, obs))


def encode(encoder: Network, params: Tree, obs: Tree, activations: Tree = None) -> Encoding:
    """Applies any encoder. Given `activations` must come from the same `params` and `obs`."""
    known = [] if activations is None else [activations]
    output = encoder.apply(params, _given(encoder, obs), *known)
    found = output if isinstance(output, Encoding) else Encoding(output, output)
    return found._replace(embedding=masks.carried(obs, found.embedding))


def observe(encoder: Network, params: Tree, obs: Tree) -> Tree:
    """The parameters of any encoder, with a batch added to the running moments among them."""
    return encoder.observe(params, obs) if isinstance(encoder, Encoder) else params


def trainable(updates: Tree) -> Tree:
    """An optimizer's `updates`, without those to an encoder's statistics. They have no gradient,
    but weight decay would shrink them."""

    def kept(path: Tree, update: Tree) -> Tree:
        return jax.tree.map(jnp.zeros_like, update) if _is_statistic(path, update) else update

    return jax.tree.map_with_path(kept, updates, is_leaf=_is_moments)


def has_weights(params: Tree) -> bool:
    """Whether an encoder has anything for an optimizer to change."""
    return not all(_is_statistic(*x) for x in jax.tree.leaves_with_path(params, _is_moments))


def _is_moments(node: Tree) -> bool:
    return isinstance(node, moments.Moments)


def _is_statistic(path: Tree, node: Tree) -> bool:
    return _is_moments(node) or any(getattr(key, "key", None) == "background" for key in path)


def encode_timestep(
    encoder: Network, params: Tree, timestep: TimeStep, also: Array | bool = False
) -> tuple[TimeStep, Encoding]:
    """`timestep` with embeddings for observations, and the encoding of its `obs`.

    Only a truncated episode is bootstrapped, so only its `final_obs` costs a second pass, and
    `also` those so marked.
    """
    encoding = encode(encoder, params, timestep.obs)
    if encoder is IDENTITY:
        return timestep, encoding

    apart = timestep.truncated | also

    def embed_final() -> Tree:
        final = encode(encoder, params, timestep.final_obs).embedding
        return trees.select(apart, final, encoding.embedding)

    final = jax.lax.cond(trees.anywhere(apart), embed_final, lambda: encoding.embedding)
    return observations.shown(timestep, encoding.embedding, final), encoding


def embed_steps(encoder: Network, params: Tree, obs: Tree, activations: Tree = None) -> Tree:
    """The embeddings of [T, B, ...] observations, for a loss to differentiate."""
    if encoder is IDENTITY:
        return obs
    steps = jax.tree.leaves(obs)[0].shape[:2]
    merged = trees.merge((obs, activations))
    embedding = encode(encoder, params, *merged).embedding
    return jax.tree.map(lambda leaf: leaf.reshape(*steps, *leaf.shape[1:]), embedding)


def _given(encoder: Network, obs: Tree) -> Tree:
    return obs if encoder is IDENTITY or isinstance(encoder, Encoder) else masks.removed(obs)


def relu(x: Array, known: Array | None = None) -> Array:
    """A ReLU, whose `known` output spares the computation of `x`; see `reuse`."""
    return jax.nn.relu(x) if known is None else reuse(known, jnp.where(known > 0, x, 0.0))


@jax.custom_jvp
def reuse(known: Array, recomputed: Array) -> Array:
    """The value of `known` with the derivative of `recomputed`, which must equal it.

    Nothing needs the value of `recomputed` then, so the compiler drops the work behind it.
    """
    return known


@reuse.defjvp
def _reuse_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    return primals[0], tangents[1]
