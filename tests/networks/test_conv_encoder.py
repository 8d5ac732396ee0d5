import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from chex import assert_trees_all_close

from intrinsic_control import checks, encoding, networks

KEY = jax.random.key(0)


def random_frames(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def with_flax(layer_norm, params, frames):
    x = frames / 255
    for layer, stride in zip(params["convolutions"], (4, 2), strict=True):
        convolution = nn.Conv(len(layer["bias"]), (2 * stride,) * 2, stride, padding="SAME")
        x = nn.relu(convolution.apply({"params": layer}, x))
    flat = x.transpose(0, 3, 1, 2).reshape(len(x), -1)
    hidden = nn.Dense(8).apply({"params": params["dense"]}, flat)
    norm = nn.LayerNorm(1e-5, use_bias=False, use_scale=False)
    return nn.relu(norm.apply({}, hidden) if layer_norm else hidden), x.mean((1, 2))


@pytest.mark.parametrize(("as_matmuls", "layer_norm"), [(False, True), (True, False)])
def test_values_and_gradients_match_flax_with_and_without_reuse(as_matmuls, layer_norm):
    encoder = networks.conv_encoder((3, 5), width=8, layer_norm=layer_norm, as_matmuls=as_matmuls)
    frames = random_frames(2, 64, 85, 50, 2)  # Odd sides, and several groups in each step.
    random = np.random.default_rng(1)
    params = jax.tree.map(
        lambda like: 0.2 * random.normal(size=like.shape).astype(np.float32),
        jax.eval_shape(encoder.init, KEY, frames[0]),
    )

    @jax.jit
    def compute(params, frames):
        def gradient(embed, *inputs):
            return jax.grad(lambda params: jnp.sin(embed(params, *inputs)).mean())(params)

        def embed(params, activations):
            return encoding.embed_steps(encoder, params, frames, activations)

        acted = jax.lax.map(lambda step: encoder.apply(params, step), frames)
        ours = acted.embedding[1], acted.features[1], gradient(embed, None)
        oracle = gradient(
            lambda params: with_flax(layer_norm, params, frames.reshape(128, 85, 50, 2))[0]
        )
        return (*ours, gradient(embed, acted.activations)), (
            *with_flax(layer_norm, params, frames[1]),
            oracle,
            oracle,
        )

    assert_trees_all_close(*compute(params, frames), atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize(
    ("dtype", "strides"),
    [(np.uint8, (3, 1)), (np.int8, (2,)), (np.int8, (4,)), (np.int16, (4, 2)), (np.float32, (4,))],
)
def test_both_forms_agree_for_any_type_and_stride(dtype, strides):
    frames = random_frames(7, 19, 22, 3).view(np.int8).astype(dtype)  # Negative ones too.
    native, ours = (
        networks.conv_encoder((2,) * len(strides), strides=strides, width=4, as_matmuls=form)
        for form in (False, True)
    )

    @jax.jit
    def features(frames):
        params = native.init(KEY, frames)
        return [each.apply(params, frames).features for each in (native, ours)]

    assert_trees_all_close(*features(frames), rtol=1e-4, atol=1e-6)


def test_reuse_removes_the_forward_pass():
    encoder, frames = networks.conv_encoder(as_matmuls=False), random_frames(2, 84, 84, 3)
    params = jax.eval_shape(encoder.init, KEY, frames)
    assert params["dense"]["kernel"].shape == (3872, 256)

    def flops(activations):
        gradient = jax.jit(jax.grad(lambda *inputs: encoder.apply(*inputs).embedding.sum()))
        return gradient.lower(params, frames, activations).compile().cost_analysis()["flops"]

    assert flops(jax.eval_shape(encoder.apply, params, frames).activations) < 0.7 * flops(None)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_the_native_form_lowers_for_accelerators(platform):
    encoder, frames = networks.conv_encoder(as_matmuls=False), random_frames(2, 84, 84, 3)
    exported = jax.export.export(jax.jit(encoder.apply), platforms=[platform])(
        jax.eval_shape(encoder.init, KEY, frames), frames
    )
    assert exported.mlir_module().count("stablehlo.convolution") == 2


def test_without_background_sees_only_what_differs_from_the_first_frames():
    plain, frames = networks.conv_encoder((3,), strides=(2,), width=8), random_frames(2, 8, 8, 1)
    encoder = networks.without_background(plain, gain=4)
    params = jax.jit(encoder.init)(KEY, frames[:1])
    expected = jax.jit(plain.apply)(params["encoder"], 4 * (frames / 255 - frames[:1] / 255))
    assert_trees_all_close(jax.jit(encoder.apply)(params, frames), expected, atol=1e-5)
    gradient = jax.jit(jax.grad(lambda params: encoder.apply(params, frames).embedding.sum()))
    assert not gradient(params)["background"].any()


def test_bad_input_is_named():
    with pytest.raises(checks.UsageError, match=r"\[N, H, W, C\]"):
        networks.conv_encoder().init(KEY, np.zeros((8, 4)))
    with pytest.raises(checks.UsageError, match="one stride for each"):
        networks.conv_encoder((16, 32, 32))
