"""Times the encoder's two forms of convolution on this machine's default device.

One iteration is what A2C does: 20 batches of 32 frames encoded in a scan, then their gradient.
"""

import timeit
from functools import partial

import jax
import jax.numpy as jnp

from intrinsic_control import encoding, networks
from intrinsic_control.types import Array, Network, Tree


@partial(jax.jit, static_argnums=(0, 1))
def iteration(encoder: Network, reuse: bool, params: Tree, frames: Array) -> Tree:
    acted = jax.lax.map(partial(encoding.encode, encoder, params), frames)

    def loss(params: Tree) -> Array:
        known = acted.activations if reuse else None
        return jnp.square(encoding.embed_steps(encoder, params, frames, known)).mean()

    return acted.embedding, jax.grad(loss)(params)


def fastest(*inputs: Tree) -> float:
    return min(timeit.repeat(lambda: jax.block_until_ready(iteration(*inputs)), number=1, repeat=4))


def main() -> None:
    key = jax.random.key(0)
    frames = jax.random.randint(key, (20, 32, 84, 84, 3), 0, 256).astype(jnp.uint8)
    print(jax.devices()[0].device_kind)
    for as_matmuls in (False, True):
        encoder = networks.conv_encoder(as_matmuls=as_matmuls)
        for reuse in (False, True):
            seconds = fastest(encoder, reuse, encoder.init(key, frames[0]), frames)
            print(f"as_matmuls={as_matmuls} reuse={reuse}: {1e3 * seconds:.1f} ms")


if __name__ == "__main__":
    main()
