"""Standardizes observations by their running moments, for every kind of policy."""

from typing import NamedTuple

import jax

from intrinsic_control._core import masks, moments, observations, trees
from intrinsic_control.types import Array, Scalar, Tree


class Normalizer(NamedTuple):
    """Its parameters are "moments" and perhaps a "reader", in a dict that may hold others."""

    features: observations.Features = trees.flatten
    clip: Scalar = 5.0
    resolution: Scalar = 0.0
    """The least deviation."""

    def init(self, obs: Tree, reader: observations.Reader | None = None) -> Tree:
        params = observations.attach({}, reader=reader)
        first = observations.read(params, obs, self.features)
        return {**params, "moments": moments.provisional(first, floor=self.resolution)}

    def apply(self, params: Tree, obs: Tree) -> Tree:
        """A batch as [N, F], with its mask if it has one."""
        known = jax.lax.stop_gradient(params["moments"])
        x = observations.read(params, obs, self.features)
        return masks.carried(obs, moments.standardize(known, x, clip=self.clip))

    def observe(self, params: Tree, obs: Tree, mask: Array | None = None) -> Tree:
        """`params`, with a batch added to the moments."""
        x = observations.read(params, obs, self.features)
        return {**params, "moments": moments.update(params["moments"], x, mask=mask)}
