"""The trunk of a policy, built from the observation's spec."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from intrinsic_control._core import checks, encoding, masks, observations, trees
from intrinsic_control._core.normalizer import Normalizer
from intrinsic_control._core.observations import Frame
from intrinsic_control.networks.conv_encoder import conv_encoder, without_background
from intrinsic_control.networks.mlp import mlp
from intrinsic_control.types import Array, Box, Network, Scalar, Tree


def has_frames(observation_spec: Tree) -> bool:
    """Whether `policy_encoder` would find a picture in such observations."""
    reader = observations.reader(observation_spec, frames=True)
    return reader is not None and any(isinstance(kind, Frame) for kind in reader.leaves)


def policy_encoder(
    observation_spec: Tree, *, width: int | None = None, background: bool = False
) -> Network:
    """A trunk for the heads of a policy to share, which ends in a layer norm and ReLUs.

    Each frame gets a `conv_encoder` (by default 256 wide), and all else one layer (64), with its
    categories one-hot. Their outputs are joined. Frames of bytes are seen `without_background`,
    unless `background` is set. All other numbers are standardized by running moments, which the
    agents of this library keep up to date.
    """
    # A mask that the spec describes is an input too. Any other is only passing through.
    own = masks.removed if masks.available(observation_spec) is None else masks.inputs
    reader = observations.reader(observation_spec, frames=True)
    specs = jax.tree.leaves(observation_spec)
    kinds = reader.leaves if reader else [None] * len(specs)
    convolutions = [
        _frame_encoder(spec, width or 256, background)
        for spec, kind in zip(specs, kinds, strict=True)
        if isinstance(kind, Frame)
    ]
    if convolutions and len(getattr(observation_spec, "shape", ())) == 3:
        return _of_view(own, convolutions[0])
    layer = mlp((), width or 64, output_variance=2.0)
    dense = _standardized(
        layer._replace(apply=lambda *inputs: jax.nn.relu(jax.nn.standardize(layer.apply(*inputs))))
    )

    def split(params: Tree, obs: Tree) -> tuple[list[Array], Array | None]:
        found = params.get("reader")
        frames, others = found.split(obs) if found else ([], obs)
        vector = trees.flatten(others) if jax.tree.leaves(others) else None
        return list(map(observations.as_frames, frames)), vector

    def init(key: Array, obs: Tree) -> Tree:
        shapes = [jnp.shape(leaf)[1:] for leaf in jax.tree.leaves(obs)]
        fits = shapes == [tuple(spec.shape) for spec in specs]
        # One vector in their place is what `agents.flat(standardize=True)` has prepared.
        if reader and not fits and [len(shape) for shape in shapes] != [1]:
            raise checks.UsageError(
                f"policy_encoder was made for {observation_spec}, but is given the shapes {shapes}"
            )
        params = observations.attach({}, reader=reader if fits else None)
        frames, vector = split(params, obs)
        if frames:
            keys = jax.random.split(jax.random.fold_in(key, 1), len(frames))
            params["frames"] = [
                x.init(*own) for x, *own in zip(convolutions, keys, frames, strict=True)
            ]
        return params if vector is None else params | dense.init(key, vector)

    def each_frame(params: Tree, frames: list[Array]) -> list[tuple[Network, Tree, Array]]:
        return list(zip(convolutions, params.get("frames", ()), frames, strict=False))

    def apply(params: Tree, obs: Tree) -> Array:
        frames, vector = split(params, obs)
        parts = [encoding.encode(*part).embedding for part in each_frame(params, frames)]
        if vector is not None:
            parts.append(dense.apply(_without(params, "frames", "reader"), vector))
        return jnp.concatenate(parts, axis=1)

    def observe(params: Tree, obs: Tree) -> Tree:
        frames, vector = split(params, obs)
        if frames:
            params = params | {"frames": [encoding.observe(*x) for x in each_frame(params, frames)]}
        return params if vector is None else dense.observe(params, vector)

    return _of_view(own, encoding.Encoder(init, apply).observing(observe))


def _frame_encoder(spec: Box, width: int, background: bool) -> Network:
    encoder = conv_encoder(width=width, layer_norm=True)
    whole = jnp.issubdtype(spec.dtype, jnp.integer)
    if not (spec.dtype == np.uint8 or (whole and np.all(spec.high == 255))):
        return _standardized(encoder)
    return encoder if background else without_background(encoder)


def normalizer(observation_spec: Tree, *, clip: Scalar = 5.0) -> Network:
    """An encoder that only joins all leaves, with categories one-hot, and standardizes them by
    running moments, which the agents of this library keep up to date."""
    checks.positive(clip=clip)
    scaler, reader = Normalizer(clip=clip), observations.reader(masks.inputs(observation_spec))
    encoder = encoding.Encoder(lambda key, obs: scaler.init(obs, reader), scaler.apply)
    return encoder.observing(scaler.observe)


def _standardized(network: Network) -> encoding.Encoder:
    """`network` on inputs that are standardized along their last axis."""
    scaler = Normalizer(lambda x: x.reshape(-1, x.shape[-1]))

    def init(key: Array, x: Array) -> Tree:
        first = scaler.init(x)["moments"]
        first = first._replace(variance=jnp.ones_like(first.variance))
        return {**network.init(key, x.astype(jnp.float32)), "input_moments": first}

    def apply(params: Tree, x: Array, *known: Tree) -> Tree:
        if own := params.get("input_moments"):
            # A loop of the user's may never update the moments, and must lose nothing to a clip.
            clip = jnp.where(own.weight > 0, scaler.clip, jnp.inf)
            x = scaler._replace(clip=clip).apply({"moments": own}, x).reshape(x.shape)
        return network.apply(_without(params, "input_moments"), x, *known)

    def observe(params: Tree, x: Array) -> Tree:
        if own := params.get("input_moments"):
            return params | {"input_moments": scaler.observe({"moments": own}, x)["moments"]}
        return params

    return encoding.Encoder(init, apply).observing(observe)


def _of_view(view: Callable[[Tree], Tree], encoder: Network) -> encoding.Encoder:
    return encoding.Encoder(
        lambda key, obs: encoder.init(key, view(obs)),
        lambda params, obs, *known: encoder.apply(params, view(obs), *known),
    ).observing(lambda params, obs: encoding.observe(encoder, params, view(obs)))


def _without(params: dict[str, Tree], *names: str) -> dict[str, Tree]:
    return {name: part for name, part in params.items() if name not in names}
