"""Action distributions for policy gradients. Leading axes are batch axes."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp

from intrinsic_control._core import masks, vectors
from intrinsic_control.types import Array, Tree


class Categorical(NamedTuple):
    logits: Array
    """[..., actions]"""

    def sample(self, key: Array) -> Array:
        return jax.random.categorical(key, self.logits).astype(jnp.int32)

    def mode(self) -> Array:
        return self.logits.argmax(-1).astype(jnp.int32)

    def log_prob(self, action: Array) -> Array:
        log_probs = jax.nn.log_softmax(self.logits)
        return jnp.take_along_axis(log_probs, action[..., None], axis=-1)[..., 0]

    def entropy(self) -> Array:
        log_probs = jax.nn.log_softmax(self.logits)
        return -jnp.sum(jnp.exp(log_probs) * log_probs, axis=-1)

    def log_barrier(self) -> Array:
        """KL(uniform ‖ this), over the actions that no mask excludes."""
        allowed = self.logits > masks.EXCLUDED / 2
        log_probs = jax.nn.log_softmax(self.logits)
        count = allowed.sum(-1, dtype=log_probs.dtype)
        return -jnp.sum(log_probs, axis=-1, where=allowed) / count - jnp.log(count)


class Gaussian(NamedTuple):
    """Independent normals over the last axis."""

    mean: Array
    log_std: Array
    """Of the same shape as `mean`."""

    def sample(self, key: Array) -> Array:
        noise = jax.random.normal(key, self.mean.shape, self.mean.dtype)
        return self.mean + jnp.exp(self.log_std) * noise

    def mode(self) -> Array:
        return self.mean

    def log_prob(self, action: Array) -> Array:
        return jax.scipy.stats.norm.logpdf(action, self.mean, jnp.exp(self.log_std)).sum(-1)

    def entropy(self) -> Array:
        return jnp.sum(self.log_std + 0.5 * math.log(2 * math.pi * math.e), axis=-1)

    def log_barrier(self) -> Array:
        return -self.log_std.sum(-1)


class Direction(NamedTuple):
    """A von Mises–Fisher law of concentration 1 round `towards`, up to a constant.

    It is a model of the way that things go once the direction is given, so `sample` is that
    direction itself, and `log_prob` takes the way that they went.
    """

    towards: Array

    def sample(self, key: Array) -> Array:
        return self.mode()

    def mode(self) -> Array:
        return vectors.unit(self.towards)

    def log_prob(self, way: Array) -> Array:
        return vectors.cosine(way, self.towards)

    def entropy(self) -> Array:
        return jnp.zeros(self.towards.shape[:-1], self.towards.dtype)

    def log_barrier(self) -> Array:
        return self.entropy()


class Categoricals(NamedTuple):
    """Independent categorical draws, [..., draws]."""

    logits: Array
    """[..., draws, categories]"""

    def sample(self, key: Array) -> Array:
        return Categorical(self.logits).sample(key)

    def mode(self) -> Array:
        return Categorical(self.logits).mode()

    def log_prob(self, action: Array) -> Array:
        return Categorical(self.logits).log_prob(action).sum(-1)

    def entropy(self) -> Array:
        return Categorical(self.logits).entropy().sum(-1)

    def log_barrier(self) -> Array:
        return Categorical(self.logits).log_barrier().sum(-1)


class Product(NamedTuple):
    """Independent distributions over the parts of one action."""

    parts: tuple[Distribution, ...]

    def sample(self, key: Array) -> Tree:
        keys = jax.random.split(key, len(self.parts))
        return tuple(part.sample(own) for part, own in zip(self.parts, keys, strict=True))

    def mode(self) -> Tree:
        return tuple(part.mode() for part in self.parts)

    def log_prob(self, samples: Tree) -> Array:
        return Levels(self.parts).log_prob(samples).sum(-1)

    def entropy(self) -> Array:
        return Levels(self.parts).entropy().sum(-1)

    def log_barrier(self) -> Array:
        return Levels(self.parts).log_barrier().sum(-1)


class Levels(NamedTuple):
    """For a learner: the distributions of levels that act at the same steps, each for its own
    reward. Its results are [..., levels]."""

    parts: tuple[Distribution, ...]

    def log_prob(self, samples: Tree) -> Array:
        return jnp.stack([x.log_prob(y) for x, y in zip(self.parts, samples, strict=True)], -1)

    def entropy(self) -> Array:
        return jnp.stack([part.entropy() for part in self.parts], -1)

    def log_barrier(self) -> Array:
        return jnp.stack([part.log_barrier() for part in self.parts], -1)


Distribution = Categorical | Categoricals | Gaussian | Direction | Product
