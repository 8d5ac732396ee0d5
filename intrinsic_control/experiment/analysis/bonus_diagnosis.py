"""What a bonus pays for in an environment, found from random play alone."""

import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from intrinsic_control import bonuses, envs, networks
from intrinsic_control._core import checks, masks, observations, trees
from intrinsic_control.experiment.analysis import palette
from intrinsic_control.experiment.training import compilation, rollout
from intrinsic_control.types import Array, Bonus, Env, Specs, Transition, Tree

VISITS = 16
_MOST_BYTES = 2**28  # Of stored play, which limits only how many frames there are.
_NOISY_SHARE = 0.25
_SAMPLE = 256


class BonusDiagnosis(NamedTuple):
    """See `diagnose_bonuses`. A ratio is NaN where the bonus paid nothing to compare with."""

    novelty: float
    """The probability that a step into new states scores above one among familiar states (AUC)."""
    across_episodes: np.ndarray
    """[visits]: what the same steps earn when each visit is a new episode, over the first visit."""
    within_episode: np.ndarray
    """The same within one episode."""
    noise: float
    """What environments with noisy observations earn, over what the others do."""


def diagnose_bonuses(
    key: Array, env: Env, candidates: Mapping[str, Bonus | str], *, steps: int = 512
) -> dict[str, BonusDiagnosis]:
    """Plays `steps` random actions in each environment, and puts each bonus to three tests.

    A random plane cuts the states in two, and the bonus learns from one side alone: does it pay
    more on the other? Steps on that side are then repeated: does their pay fade? Last, in every
    second environment a quarter of the varying coordinates turn into noise: does that pay more?

    Args:
        candidates: each is one of `bonuses.NAMES`, or a `Bonus` whose scores are not negative.
            Give it without `normalized`, which would hide its fading.
    """
    checks.count(2, **{"the number of environments": env.num_envs})
    checks.count(2 * VISITS, steps=steps)
    spec, made = env.observation_spec, {}
    for name, x in candidates.items():
        made[name] = bonuses.make(x, env.action_spec, normalize=False) if isinstance(x, str) else x
        try:
            inspect.signature(made[name].update).bind("key", "state", "transitions", "mask")
        except TypeError as error:
            raise checks.UsageError(f"the update of {name} must take a mask") from error
    size = 2 * trees.nbytes(jax.eval_shape(lambda: envs.zeros(spec, env.num_envs)))
    steps = max(min(steps, _MOST_BYTES // size) // VISITS, 2) * VISITS
    play_key, plane_key, noise_key, bonus_key = jax.random.split(key, 4)
    played = jax.device_get(_random_play(play_key, env, steps))
    familiar, new = _sides(plane_key, spec, played)

    late = np.arange(steps)[:, None] >= steps // 2
    if not ((familiar & late).any() and (new & late).any()):
        raise checks.UsageError("random play found too few distinct states; give more steps")
    noisy = np.broadcast_to(np.arange(env.num_envs) % 2 == 1, new.shape)
    disturbed, everywhere = _disturbed(noise_key, played, noisy), np.ones_like(new)
    length = steps // VISITS
    # An episodic memory holds the states that steps begin in, so never the last of a stretch.
    watched = new & ~played.done & (np.arange(steps) % length < length - 1)[:, None]
    rows = np.tile(np.arange(length), VISITS)
    rows += length * watched.reshape(VISITS, -1).sum(1).argmax()
    endless = trees.index(played, rows)._replace(terminated=~everywhere, truncated=~everywhere)
    episodes = endless._replace(truncated=everywhere & (rows == rows[-1])[:, None])

    ending = played._replace(truncated=played.truncated | (np.arange(steps) == steps - 1)[:, None])

    def diagnose(bonus: Bonus) -> BonusDiagnosis:
        @compilation.jit
        def visit(state: Tree, stream: Transition, mask: Array) -> tuple[Tree, Array]:
            def once(state: Tree, inputs: Tree) -> tuple[Tree, Array]:
                key, step, mask = inputs
                return bonus.update(key, state, step, mask)[0], bonus.score(state, step)

            return jax.lax.scan(once, state, (jax.random.split(bonus_key, steps), stream, mask))

        def fading(stream: Transition) -> np.ndarray:
            paid = np.asarray(visit(taught, stream, everywhere)[1]) * watched[rows]
            totals = paid.reshape(VISITS, -1).sum(1)
            return _ratio(totals, totals[0])

        untaught = bonus.init_for(bonus_key, trees.index(played, 0), spec)
        taught, scores = visit(untaught, ending, familiar)
        scores, with_noise = (
            np.asarray(scores),
            np.asarray(visit(untaught, disturbed, everywhere)[1]),
        )
        return BonusDiagnosis(
            novelty=_auc(scores[new & late], scores[familiar & late]),
            across_episodes=fading(episodes),
            within_episode=fading(endless),
            noise=float(_ratio(*(with_noise[x & late].mean() for x in (noisy, ~noisy)))),
        )

    return {name: diagnose(bonus) for name, bonus in made.items()}


def plot_diagnoses(diagnoses: Mapping[str, BonusDiagnosis]) -> Any:
    """A Matplotlib figure with a panel for each test."""
    from intrinsic_control.experiment.analysis.figures import Figure  # Slow to import.

    figure = Figure(figsize=(12, max(3.0, 1 + 0.25 * len(diagnoses))), layout="constrained")
    novelty, across, within, noise = figure.subplots(1, 4)
    for row, found in enumerate(diagnoses.values()):
        colour = palette.colour(row)
        novelty.barh(row, found.novelty - 0.5, left=0.5, color=colour)
        noise.barh(row, found.noise - 1, left=1, color=colour)
        for axes, pay in (across, found.across_episodes), (within, found.within_episode):
            axes.plot(1 + np.arange(len(pay)), pay, color=colour)
    for axes, neutral in (novelty, 0.5), (noise, 1):
        axes.axvline(neutral, color="black", linewidth=0.8)
        axes.set_yticks(range(len(diagnoses)), list(diagnoses), parse_math=False)
        axes.invert_yaxis()
    novelty.set(title="Tells new states from seen", xlabel="AUC", xlim=(0, 1))
    for axes in across, within:
        axes.set_yscale("symlog", linthresh=1, linscale=2)
        ticks = [
            x for x in (0, 0.25, 0.5, 0.75, 1, 3, 10, 30, 100) if x <= max(axes.get_ylim()[1], 1)
        ]
        axes.set_yticks(ticks, [f"{x:g}" for x in ticks])
    labels = {"xlabel": "visit", "ylabel": "pay, over the first visit's", "ylim": (0, None)}
    across.set(title="Fades across episodes", **labels)
    within.set(title="Fades within an episode", **labels)
    noise.set(title="Is caught by noise", xlabel="pay with noise, over pay without")
    noise.set_xlim(0, max(noise.get_xlim()[1], 2))
    return figure


def _random_play(key: Array, env: Env, steps: int) -> Transition:
    # With no hidden activity, available categories are equally likely; a Box gets a wide Gaussian.
    policy = networks.mlp_policy(env.action_spec, (1,), activation=jnp.zeros_like)
    specs = Specs.of(env.observation_spec, env.action_spec)

    @compilation.jit
    def play(key: Array) -> Transition:
        params = policy.init(key, env.reset(key)[1].described(specs))
        return rollout.play(key, env, policy, params, steps=steps).transitions

    return play(key)


def _sides(key: Array, spec: Tree, played: Transition) -> tuple[np.ndarray, np.ndarray]:
    """[T, B] each: the steps within the lower half of the states, and into the highest quarter."""

    def vectors(obs: Tree) -> Array:
        return observations.vectors(masks.inputs(spec), masks.inputs(obs))

    @compilation.jit
    def heights(played: Transition) -> Array:
        flat = trees.merge(played.next_obs)
        rows = jax.random.randint(key, (_SAMPLE,), 0, played.reward.size)
        sample = vectors(trees.index(flat, rows))
        origin = sample[:1]  # From here, a constant has no deviation, not even by rounding.
        deviation = (sample - origin).std(0)
        normal = jax.random.normal(key, deviation.shape) / jnp.where(deviation > 0, deviation, 1.0)
        return jax.lax.map(
            lambda step: jnp.stack([((vectors(x) - origin) * normal[None]).sum(1) for x in step]),
            (played.obs, played.next_obs),
        )

    before, after = np.asarray(heights(played)).swapaxes(0, 1)
    # Among few distinct states, one may fill the whole of the highest quarter.
    middle, high = np.quantile(after, [0.5, 0.75])
    middle = min(middle, after[after < after.max()].max(initial=-np.inf))
    return np.maximum(before, after) <= middle, (after >= high) & (after > middle)


def _disturbed(key: Array, played: Transition, where: np.ndarray) -> Transition:
    """Each noisy coordinate is drawn from its own values at other times, so that it stays valid."""
    random = np.random.default_rng(np.asarray(jax.random.bits(key, (4,), jnp.uint32)))
    pair, shape = (played.obs, played.next_obs), where.shape
    (leaves, structure), seen = jax.tree.flatten(pair), jax.tree.leaves(masks.removed(pair))
    flat = [np.array(leaf).reshape(*shape, -1) for leaf in leaves]
    pairs = list(zip(flat[: len(flat) // 2], flat[len(flat) // 2 :], strict=True))
    varying = [
        (x != x[:1, :1]).any((0, 1)) & any(leaf is each for each in seen)  # Masks stay as they are.
        for leaf, (_, x) in zip(leaves, pairs, strict=False)
    ]
    total = sum(x.sum() for x in varying)
    ranks = random.permutation(total)
    for (before, after), own in zip(pairs, varying, strict=True):
        own_ranks, ranks = np.split(ranks, [own.sum()])
        chosen = np.flatnonzero(own)[own_ranks < _NOISY_SHARE * total]
        pool = after[..., chosen].reshape(where.size, len(chosen))
        noise = random.permuted(pool, axis=0).reshape(*shape, len(chosen))
        for each, values in (before, np.roll(noise, 1, axis=0)), (after, noise):
            each[..., chosen] = np.where(where[..., None], values, each[..., chosen])
    restored = (x.reshape(leaf.shape) for x, leaf in zip(flat, leaves, strict=True))
    obs, next_obs = jax.tree.unflatten(structure, restored)
    return played._replace(obs=obs, next_obs=next_obs)


def _auc(higher: np.ndarray, lower: np.ndarray) -> float:
    """A tie counts half."""
    if np.isnan(higher).any() or np.isnan(lower).any():
        return np.nan
    ordered = np.sort(lower)
    below, up_to = np.searchsorted(ordered, higher), np.searchsorted(ordered, higher, "right")
    return float(np.mean(below + up_to) / (2 * len(lower)))


def _ratio(x: Any, y: Any) -> np.ndarray:
    return x / np.where(y > 0, y, np.nan)
