"""One actor-critic on the environment's reward, and perhaps a bonus."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from intrinsic_control._core import (
    actor_critic,
    checks,
    encoding,
    masks,
    moments,
    observations,
    trees,
)
from intrinsic_control._core.actor_critic import ActorCritic, Experience
from intrinsic_control.types import (
    Agent,
    Array,
    Bonus,
    Learner,
    Metrics,
    Network,
    Policy,
    TimeStep,
    Trajectory,
    Transition,
    Tree,
)


class FlatState(NamedTuple):
    learner: Tree
    bonus: Tree


def flat(
    head: ActorCritic,
    learner: Learner,
    *,
    encoder: Network = encoding.IDENTITY,
    standardize: bool = False,
    unroll_length: int = 20,
    bonus: Bonus | None = None,
    episodic_bonus: bool = True,
) -> Agent:
    """Trains `head` and `encoder` with an on-policy learner, every `unroll_length` steps.

    The parameters are a dict of "encoder", "head" and perhaps "moments".

    Args:
        standardize: join each observation into one vector, with its categories one-hot, and scale
            that by its running moments.
        bonus: added to the reward. A `head` with two values keeps the two apart.
        episodic_bonus: if not, the bonus's returns run on into the next episode, so that the agent
            does not fear an end. That needs the second value.
    """
    checks.count(unroll_length=unroll_length)
    checks.network(encoder=encoder)

    def scaled(params: Tree, obs: Tree) -> Tree:
        if not standardize:
            return obs
        x = moments.standardize(params["moments"], observations.read(params, obs), clip=5.0)
        return masks.carried(obs, x)

    def view(params: Tree, timestep: TimeStep) -> TimeStep:
        obs, final_obs = scaled(params, timestep.obs), scaled(params, timestep.final_obs)
        return observations.shown(timestep, obs, final_obs)

    def see(params: Tree, timestep: TimeStep) -> tuple[TimeStep, encoding.Encoding]:
        return encoding.encode_timestep(encoder, params["encoder"], view(params, timestep))

    def init_params(key: Array, timestep: TimeStep) -> Tree:
        encoder_key, head_key = jax.random.split(key)
        params: Tree = {}
        if standardize:
            params = observations.attach(params, reader=observations.reader_for(timestep))
            params["moments"] = moments.provisional(observations.read(params, timestep.obs))
        params["encoder"] = encoding.init(encoder, encoder_key, view(params, timestep).obs)
        return {**params, "head": head.init(head_key, see(params, timestep)[0])}

    def initial_carry(key: Array, params: Tree, timestep: TimeStep) -> Tree:
        return head.initial_carry(key, params["head"], see(params, timestep)[0])

    @jax.jit  # An eager call would otherwise compile its branches anew each time.
    def act(key: Array, params: Tree, carry: Tree, timestep: TimeStep) -> tuple[Tree, Tree, Tree]:
        seen, encoded = see(params, timestep)
        carry, action, choice = head.act(key, params["head"], carry, seen)
        return carry, action, (choice, encoded.activations)

    def init(key: Array, params: Tree, timestep: TimeStep) -> FlatState:
        learner_key, bonus_key = jax.random.split(key)
        state = learner.init(learner_key, (params["encoder"], params["head"]), None)
        if not bonus:
            return FlatState(state, ())
        spec = observations.spec_of(timestep)
        return FlatState(state, bonus.init_for(bonus_key, blank(params, timestep), spec))

    def blank(params: Tree, timestep: TimeStep) -> Transition:
        key = jax.random.key(0)
        action = act(key, params, initial_carry(key, params, timestep), timestep)[1]
        return Transition.blank(timestep.obs, action)

    @jax.jit
    def restart(state: FlatState, params: Tree, timestep: TimeStep) -> FlatState:
        if not (bonus and bonus.per_env):
            return state
        nothing = blank(params, timestep)
        cut = nothing._replace(truncated=~nothing.done)
        return state._replace(
            bonus=bonus.update(jax.random.key(0), state.bonus, cut, nothing.done)[0]
        )

    def learn(
        key: Array, state: FlatState, params: Tree, trajectory: Trajectory
    ) -> tuple[FlatState, Tree, Metrics]:
        learner_key, bonus_key = jax.random.split(key)
        steps, (choices, activations) = trajectory.transitions, trajectory.extras
        # One more choice, which is never played, closes the last step.
        closing, _ = act(key, params, trajectory.carry, trajectory.timestep)[2]
        choices, obs = (
            trees.append(choices, closing),
            jax.vmap(scaled, (None, 0))(params, steps.obs),
        )
        batch = actor_critic.experience(
            partial(encoding.embed_steps, encoder), head, obs, choices, activations
        )
        curiosity, metrics = state.bonus, {}
        if bonus:
            scores = bonus.score(curiosity, steps)
            batch = _with_bonus(batch, scores, choices.value[1:], episodic=episodic_bonus)
            curiosity, found = bonus.update(bonus_key, curiosity, steps)
            metrics = {f"bonus/{name}": value for name, value in found.items()}
        optimizer, learned, found = learner.update(
            learner_key, state.learner, (params["encoder"], params["head"]), batch
        )
        weights = encoding.observe(encoder, learned[0], trees.merge(obs))
        params = {**params, "encoder": weights, "head": learned[1]}
        if standardize:
            seen = observations.read(params, trees.merge(steps.obs))
            params["moments"] = moments.update(params["moments"], seen)
        metrics |= {f"policy/{name}": value for name, value in found.items()}
        return FlatState(optimizer, curiosity), params, metrics

    def action_spec(params: Tree, timestep: TimeStep) -> Tree:
        return head.action_spec(params["head"], see(params, timestep)[0])

    policy = Policy(init_params, initial_carry, act, action_spec=action_spec)
    return Agent(policy, init, learn, unroll_length, restart=restart)


def _with_bonus(
    batch: Experience, scores: Array, following_values: Array, *, episodic: bool
) -> Experience:
    """`following_values` are those of the next `obs`, also where that begins an episode."""
    checks.same_shape(reward=batch.reward, **{"the bonus's score": scores})
    if following_values.ndim == 2:
        if not episodic:
            raise checks.UsageError("returns that are not episodic need a head with num_values=2")
        return batch._replace(reward=batch.reward + scores)

    def pair(own: Array, bonus: Array) -> Array:
        return jnp.stack([own, bonus], axis=-1)

    bonus_value = (batch.next_value if episodic else following_values)[..., 1]
    return batch._replace(
        reward=pair(batch.reward, scores),
        next_value=pair(batch.next_value[..., 0], bonus_value),
        terminated=pair(batch.terminated, batch.terminated & episodic),
        truncated=pair(batch.truncated, batch.truncated & episodic),
        discount=pair(batch.discount, batch.discount),
    )
