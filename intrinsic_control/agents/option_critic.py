"""Options whose values, policies and ends all learn from every step (Bacon et al., 2017)."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp

from intrinsic_control import options
from intrinsic_control._core import actor_critic, checks, encoding, masks, trees
from intrinsic_control._core.action_values import ValuePolicy
from intrinsic_control.agents import levels
from intrinsic_control.types import Agent, Array, Learner, Metrics, Trajectory, Tree


def option_critic(policy: options.Hierarchy, learner: Learner, *, unroll_length: int = 20) -> Agent:
    """Trains all parts of an `options.call_and_return` together, with an on-policy learner.

    The manager must be an `options.value_policy`. Its values Q(s, ω) are the critic: they learn
    from intra-option targets, and are the baseline of the worker, whose own value goes unused.
    `terminate` must be an `options.LearnedTermination`.
    """
    checks.count(unroll_length=unroll_length)
    worker, manager = levels.trainable("worker", policy.worker), policy.manager
    termination = policy.terminate
    if not (
        isinstance(manager, ValuePolicy) and isinstance(termination, options.LearnedTermination)
    ):
        raise checks.UsageError("option_critic needs a value_policy and a LearnedTermination")
    if policy.succeed or policy.initiation or policy.subepisodes:
        raise checks.UsageError("option_critic takes no succeed, initiation or subepisodes")

    def each_step(target: Callable[..., Array]) -> Callable[..., Array]:
        return jax.vmap(jax.vmap(partial(target, deliberation_cost=termination.deliberation_cost)))

    def judge(params: Tree, embeddings: Tree, option: Array) -> tuple[Array, Array]:
        """Q(s, ·) and the logit of β(s, option), for [T, B, ...]."""
        flat, held = trees.merge((embeddings, option))
        values = manager.values(params["manager"], masks.lifted(flat))
        ending = termination.logit(params["termination"], flat, held)
        return values.reshape(*option.shape, -1), ending.reshape(option.shape)

    def predict(params: Tree, obs: Tree, choices: actor_critic.Choice, activations: Tree) -> Tree:
        seen = encoding.embed_steps(policy.encoder, params["encoder"], obs["obs"], activations)
        values, ending = judge(params, seen, obs["previous"])
        told = {"obs": seen, "goal": obs["goal"]}
        distribution, _ = worker.replay(params["worker"], told, choices)
        loss = jnp.where(choices.first, 0.0, termination.loss(ending, obs["lead"]))
        return distribution, _pick(values, obs["goal"]), {"termination_loss": loss}

    def learn(
        key: Array, state: Tree, params: Tree, trajectory: Trajectory
    ) -> tuple[Tree, Tree, Metrics]:
        act_key, learner_key = jax.random.split(key)
        closed = levels.closed(act_key, policy, params, trajectory)
        # Each step arrives in `final_obs` under the option of the step before.
        arrived, held = closed.told.final_obs["obs"], closed.told.final_obs["goal"]
        values, ending = judge(params, arrived, held)
        lead = each_step(options.staying_advantage)(values, held)
        choices = closed.worker._replace(
            value=_pick(judge(params, closed.told.obs["obs"], held)[0], closed.goal),
            final_value=each_step(options.arrival_value)(values, held, jax.nn.sigmoid(ending)),
        )
        noted = {"goal": closed.goal, "previous": held, "lead": lead}
        obs = {"obs": trajectory.transitions.obs, **trees.index(noted, slice(-1))}
        batch = actor_critic.between(predict, obs, choices, trajectory.extras.activations)
        state, params, metrics = learner.update(learner_key, state, params, batch)
        metrics |= {
            "reward_per_step": batch.reward.mean(),
            "ends_per_step": closed.decided[1:].mean(),
        }
        return state, params, {f"options/{name}": value for name, value in metrics.items()}

    return levels.jointly(policy, learner, learn, unroll_length)


def _pick(values: Array, option: Array) -> Array:
    return jnp.take_along_axis(values, option[..., None], axis=-1)[..., 0]
