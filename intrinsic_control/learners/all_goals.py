"""Q(λ) for all achievements at once: every step is experience for each that is still to come."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from intrinsic_control._core import checks, masks, trees
from intrinsic_control._core.self_training import Rows, SelfTraining
from intrinsic_control.learners import event_replay
from intrinsic_control.learners.smdp.replaying import Replay
from intrinsic_control.networks import dense
from intrinsic_control.types import Array, Discrete, Network, Policy, Scalar, TimeStep, Tree

_FIRST_LOGIT = -4.0  # Most things do not happen soon.
_LEAST_CHANGE = 0.05
_HESITATION = 0.85  # At each step, so that about six other actions are tried.


class Step(NamedTuple):
    """What replay keeps. The next observation is that of the next step."""

    obs: Tree
    weights: Array
    action: Array
    happened: Array
    terminated: Array


class AllGoalsState(NamedTuple):
    network: Tree
    """The one that learns. The policy's is its average."""
    optimizer: optax.OptState
    buffer: event_replay.EventBuffer


def achievement_targets(
    happened: Array,
    terminated: Array,
    goes_on: Array,
    values: Array,
    next_values: Array,
    *,
    discount: Scalar,
    trace: Scalar,
) -> Array:
    """Peng's Q(λ) targets [T, K] of one stream, for the discounted chance of each achievement.

    G_t is 1 where the achievement `happened` [T, K], else 0 where the episode `terminated` [T],
    else γ ((1 − λ) V′_t + λ G_{t+1}). The last step has only V′. Where an episode neither
    terminates nor `goes_on` [T], V′ is not at hand, and G_t is the step's own entry in `values`.
    """
    checks.same_shape(happened=happened, values=values, next_values=next_values)
    checks.shape((len(values),), terminated=terminated, goes_on=goes_on)
    return _targets((happened, terminated, goes_on, values, next_values), discount, trace)


@jax.jit  # An eager call would otherwise compile its loop anew each time.
def _targets(steps: Tree, discount: Scalar, trace: Scalar) -> Array:
    def back(later: Array, step: Tree) -> tuple[Array, Array]:
        happened, terminated, goes_on, value, next_value = step
        target = jnp.where(goes_on, discount * (next_value + trace * (later - next_value)), value)
        target = jnp.where(happened, 1.0, jnp.where(terminated, 0.0, target))
        return target, target

    # Only a short stream is worth the time that it takes to compile unrolled.
    return jax.lax.scan(back, steps[-1][-1], steps, reverse=True, unroll=len(steps[0]) <= 16)[1]


def all_goals_q(
    torso: Network,
    optimizer: optax.GradientTransformation,
    action_spec: Discrete,
    *,
    replay: Replay = Replay(),  # noqa: B008
    discount: Scalar = 0.9,
    trace: Scalar = 0.6,
    length: int = 8,
    temperature: Scalar = 0.015,
    epsilon: Scalar = 0.01,
    tries: Scalar = 1000.0,
    average_step: Scalar = 0.02,
    event_share: Scalar = 0.25,
    prediction_weight: Scalar = 1.0,
) -> SelfTraining:
    """A policy for `envs.with_achievements`, with a Q head for each achievement. It does not read
    the reward.

    A head is the discounted chance of its achievement, and is trained by cross-entropy. The policy
    is a softmax of their weighted sum, over those still to come. The weights [K] are its goal, or
    without a manager all 1; a negative weight only counts against an action that achieves at
    once. Heads bootstrap under that one policy, as successor features do, so they agree on how to
    spend what they share. As in PQN (Gallici et al., 2025), there is no target network; `torso`
    should have layer norm.

    Args:
        torso: maps a batch of observations to features [N, F].
        replay: its batches count steps, and it acts at random during the warmup.
        trace: λ
        length: of the sequences that are replayed.
        temperature: of the softmax, as a share of the best action's value.
        epsilon: the share of random actions.
        tries: where one thing can be done, others often can. So when an achievement is one action
            away, it first tries actions that cost little: this many in all, for each achievement
            after each other one.
        average_step: the policy acts on a Polyak average of the network, which takes this step
            after each round. Actions differ by less than the noise of single updates.
        event_share: of the sequences lead up to an achievement, rare ones as often as others.
        prediction_weight: of an auxiliary loss, for predicting which floats of the observation's
            vectors an action raises or lowers by more than 0.05.
    """
    if not isinstance(action_spec, Discrete):
        raise checks.UsageError(f"action_spec must be Discrete, but is {action_spec}")
    checks.network(torso=torso)
    checks.count(length=length)
    checks.count(length, **{"replay.batch_size": replay.batch_size})
    checks.in_range(0, 1, discount=discount, trace=trace, epsilon=epsilon, event_share=event_share)
    checks.in_range(tries=tries, prediction_weight=prediction_weight)
    checks.in_range(0, 1, average_step=average_step)
    checks.positive(temperature=temperature, average_step=average_step)
    num_actions = action_spec.num_values

    def init_params(key: Array, timestep: TimeStep) -> Tree:
        (obs, weights), keys = _obs_and_weights(timestep.obs), jax.random.split(key, 4)
        own = torso.init(keys[0], obs)
        width = jax.eval_shape(torso.apply, own, obs).shape[1]
        network = {
            "torso": own,
            "values": dense.init(keys[1], width, (num_actions + 1) * weights.shape[1], norm=0.1),
            "actions": jax.random.normal(keys[2], (num_actions, width), jnp.float32),
            "changes": dense.init(keys[3], width, 2 * _numbers(obs).shape[1], norm=0.1),
        }
        tried = jnp.zeros((weights.shape[1],) * 2, jnp.float32)
        return {"network": network, "ready": jnp.bool(False), "tried": tried}

    def forward(network: Tree, obs: Tree) -> tuple[Array, Array]:
        """The logits [N, A, K] of a duelling head, and the features."""
        features = torso.apply(network["torso"], obs)
        parts = dense.apply_mixed(network["values"], features)
        parts = parts.reshape(len(parts), num_actions + 1, -1)
        return parts[:, 1:] + parts[:, :1] + _FIRST_LOGIT, features

    def preferences(values: Array, weights: Array) -> Array:
        """[N, A, K] and [N, K] -> the policy's logits [N, A]"""
        # To flee from what is only near would keep it from pursuing the rest.
        parts = values * weights[:, None] * ((weights[:, None] > 0) | (values > discount))
        return parts.sum(2) / (
            temperature * jnp.maximum(parts, 0).sum(2).max(1, keepdims=True) + 1e-12
        )

    def act(key: Array, params: Tree, carry: Tree, timestep: TimeStep, *, explore: bool) -> Tree:
        (obs, weights), keys = _obs_and_weights(timestep.obs), jax.random.split(key, 3)
        values = jax.nn.sigmoid(forward(params["network"], obs)[0])
        logits, hesitates = preferences(values, weights), jnp.zeros(weights.shape, bool)
        if explore:
            best = logits == logits.max(1, keepdims=True)
            near = jnp.any(best[..., None] & (values > discount), axis=1) & (weights > 0)
            untried = obs["achieved"].astype(jnp.float32) @ (params["tried"] < tries) > 0
            coin = jax.random.bernoulli(keys[1], _HESITATION, (len(logits), 1))
            hesitates = near & untried & coin
            others = jnp.where(best, logits.min(1, keepdims=True), logits) / 3
            logits = trees.select(hesitates.any(1), others, logits)
            share = jnp.where(params["ready"], epsilon, 1.0)
            logits *= ~jax.random.bernoulli(keys[2], share, (len(logits), 1))
        action = jax.random.categorical(keys[0], logits).astype(jnp.int32)
        return carry, action + action_spec.start, hesitates

    def loss(network: Tree, steps: Step, goes_on: Array) -> tuple[Array, Tree]:
        def in_time(x: Array) -> Array:
            return x.reshape(length + 1, -1, *x.shape[1:])

        flat = trees.merge(steps)
        logits, features = forward(network, flat.obs)
        values = jax.nn.sigmoid(jax.lax.stop_gradient(logits))
        chances = jax.nn.softmax(preferences(values, flat.weights))
        expected = in_time((chances[..., None] * values).sum(1))
        action = jax.nn.one_hot(flat.action, num_actions, dtype=jnp.float32)
        taken = in_time((logits * action[..., None]).sum(1))[:-1]
        own = steps.happened[:-1], steps.terminated[:-1], goes_on, jax.nn.sigmoid(taken)
        find = partial(achievement_targets, discount=discount, trace=trace)
        targets = jax.lax.stop_gradient(jax.vmap(find, 1, 1)(*own, expected[1:]))
        errors = _cross_entropy(taken, targets) * ~steps.obs["achieved"][:-1]

        change = jnp.diff(in_time(_numbers(flat.obs)), axis=0)
        moved = jnp.concatenate([change, -change], axis=2) > _LEAST_CHANGE
        guess = features * (action @ network["actions"])
        guess = in_time(dense.apply_mixed(network["changes"], guess))[:-1] + _FIRST_LOGIT
        misses = _cross_entropy(guess, moved) * goes_on[..., None]
        losses = {"loss": errors.sum(2).mean(), "prediction_loss": misses.sum(2).mean()}
        return losses["loss"] + prediction_weight * losses["prediction_loss"], losses

    def steps_of(rows: Rows) -> Step:
        steps = rows.transitions
        obs, weights = _obs_and_weights(steps.obs)
        happened = _obs_and_weights(steps.next_obs)[0]["achieved"] & ~obs["achieved"]
        return Step(obs, weights, steps.action - action_spec.start, happened, steps.terminated)

    def init_state(key: Array, params: Tree, rows: Rows) -> AllGoalsState:
        if rows.mask is not None:
            raise checks.UsageError("all_goals_q is for the lowest level, not for a manager")
        first = trees.index(steps_of(rows), 0)
        num_envs, count = first.happened.shape
        checks.count((length + 1) * num_envs, **{"replay.capacity": replay.capacity})
        buffer = event_replay.init(first, count, capacity=replay.capacity)
        network = jax.tree.map(jnp.copy, params["network"])
        return AllGoalsState(network, optimizer.init(network), buffer)

    def learn(key: Array, state: AllGoalsState, params: Tree, rows: Rows) -> Tree:
        steps = steps_of(rows)
        buffer = event_replay.extend(state.buffer, steps, rows.episode_ended, steps.happened)
        warmup = max(-(-replay.warmup // steps.action.shape[1]), length + 1)
        ready = trees.anywhere(buffer.steps.steps >= warmup)

        def update(number: Array, loop: Tree) -> Tree:
            network, optimizer_state, sums = loop
            batch = event_replay.sample(
                jax.random.fold_in(key, number),
                buffer,
                trees.index(steps, 0),
                size=replay.batch_size // length,
                length=length,
                event_share=event_share,
            )
            gradient, losses = jax.grad(loss, has_aux=True)(network, *batch)
            changes, optimizer_state = optimizer.update(gradient, optimizer_state, network)
            sums = jax.tree.map(lambda x, y: x + y / replay.updates, sums, losses)
            return optax.apply_updates(network, changes), optimizer_state, sums

        zeros = dict.fromkeys(["loss", "prediction_loss"], jnp.float32(0))
        network, optimizer_state, metrics = jax.lax.fori_loop(
            0, ready * replay.updates, update, (state.network, state.optimizer, zeros)
        )
        had, hesitated = trees.merge((steps.obs["achieved"], rows.extras))
        tried = params["tried"] + had.T.astype(jnp.float32) @ hesitated
        average = optax.incremental_update(network, params["network"], average_step)
        params = {"network": average, "ready": ready, "tried": tried}
        metrics["hesitation"] = hesitated.any(1).mean(dtype=jnp.float32)
        return AllGoalsState(network, optimizer_state, buffer), params, metrics

    greedy = Policy(
        init_params, lambda *_: (), partial(act, explore=False), action_spec=lambda *_: action_spec
    )
    return SelfTraining(
        **vars(replace(greedy, act=partial(act, explore=True))),
        init_state=init_state,
        learn=learn,
        greedy=greedy,
        restart=lambda state: state._replace(buffer=event_replay.cut(state.buffer)),
    )


def _obs_and_weights(seen: Tree) -> tuple[Tree, Array]:
    """The weight of an achievement that the episode has had is 0."""
    managed = isinstance(seen, dict) and seen.keys() == {"obs", "goal"}
    obs = seen["obs"] if managed else seen
    if masks.available(seen) is not None:
        raise checks.UsageError("all_goals_q takes no mask of available actions")
    if not (isinstance(obs, dict) and "achieved" in obs):
        raise checks.UsageError('observations need "achieved"; see envs.with_achievements')
    if managed:
        checks.like(obs["achieved"], **{"the goal, a weight for each achievement,": seen["goal"]})
    return obs, jnp.where(obs["achieved"], 0, seen["goal"] if managed else 1).astype(jnp.float32)


def _numbers(obs: Tree) -> Array:
    """The floats [N, F] of a batch's vectors, after a 0 in case there are none."""
    floats = [x for x in jax.tree.leaves(obs) if x.ndim <= 2 and x.dtype.kind == "f"]
    return trees.flatten([jnp.zeros(len(obs["achieved"])), *floats])


def _cross_entropy(logits: Array, targets: Array) -> Array:
    return jax.nn.softplus(logits) - targets * logits
