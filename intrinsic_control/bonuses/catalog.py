"""Each bonus at its default settings, by name."""

from collections.abc import Callable

import jax
import optax

from intrinsic_control import networks
from intrinsic_control._core import checks, masks, observations
from intrinsic_control.bonuses import atoms, combinators, dynamics, episodic, forward_model, novelty
from intrinsic_control.bonuses.dynamics import ActionSpec
from intrinsic_control.types import Array, Bonus, Network, Transition, Tree


def _surprise(spec: ActionSpec) -> Bonus:
    def sized(obs: Array) -> Network:
        if obs.shape[1] > 4096:
            raise checks.UsageError("surprise predicts each coordinate; for frames, choose icm")
        return networks.mlp((64, 64), obs.shape[1])

    def apply(params: Tree, obs: Array, action: Array) -> Array:
        return sized(obs).apply(params, obs, action)

    network = Network(lambda key, obs, action: sized(obs).init(key, obs, action), apply)
    model = forward_model.surprise(network, optax.adam(3e-3))

    def as_vectors(state: Tree, steps: Transition) -> Transition:
        if steps.reward.ndim == 2:
            return jax.vmap(as_vectors, (None, 0))(state, steps)
        obs, next_obs = (observations.read(state, x) for x in (steps.obs, steps.next_obs))
        action = dynamics.action_vectors(spec, state, steps.action)
        return steps._replace(obs=obs, action=action, next_obs=next_obs)

    def init(key: Array, steps: Transition, observation_spec: Tree = None) -> Tree:
        held = observations.attach({}, reader=observations.reader(masks.inputs(observation_spec)))
        held = dynamics.with_action_reader(spec, held)
        return observations.attach(model.init(key, as_vectors(held, steps)), **held)

    def score(state: Tree, steps: Transition) -> Array:
        return model.score(observations.detach(state), as_vectors(state, steps))

    def update(key: Array, state: Tree, steps: Transition, mask: Array | None = None) -> Tree:
        own, metrics = model.update(key, observations.detach(state), as_vectors(state, steps), mask)
        return observations.attach(own, **observations.readers(state)), metrics

    return Bonus(init, score, update)


_MAKERS: dict[str, Callable[[ActionSpec], Bonus]] = {
    "rnd": lambda spec: novelty.rnd(),
    "snd": lambda spec: novelty.snd(),
    "noveld": lambda spec: episodic.noveld(),
    "icm": dynamics.icm,
    "ride": episodic.ride,
    "e3b": episodic.e3b,
    "ngu": episodic.ngu,
    "pseudo-counts": episodic.pseudo_counts,
    "disagreement": dynamics.disagreement,
    "re3": lambda spec: episodic.re3(),
    "hashed-counts": lambda spec: novelty.hashed_counts(),
    "surprise": _surprise,
    "novel-atoms": atoms.novel_atoms,
}
NAMES = tuple(_MAKERS)
"""What `make` takes."""


def make(name: str, action_spec: ActionSpec, *, normalize: bool = True) -> Bonus:
    """The bonus with one of `NAMES`, by default `normalized` so that one weight suits them all."""
    name = NAMES[checks.choice("bonus", str(name).replace("_", "-"), NAMES)]
    bonus = _MAKERS[name](action_spec)
    return combinators.normalized(bonus) if normalize else bonus
