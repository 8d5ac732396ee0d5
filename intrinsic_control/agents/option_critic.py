"""Options whose values, policies and ends all learn from every step (Bacon et al., 2017)."""

import jax
import jax.numpy as jnp

from intrinsic_control import options, returns
from intrinsic_control._core import checks, encoding, masks, trees
from intrinsic_control._core.action_values import ValuePolicy
from intrinsic_control._core.actor_critic import Choice, Experience
from intrinsic_control._core.distributions import Categorical
from intrinsic_control.agents import joint
from intrinsic_control.agents.levels import Reward
from intrinsic_control.learners.smdp.on_policy import experience
from intrinsic_control.learners.smdp.stream import Stream
from intrinsic_control.types import Agent, Array, Learner, Metrics, Tree


def option_critic(
    policy: options.Hierarchy,
    learner: Learner,
    *,
    unroll_length: int = 20,
    bonus: Reward | None = None,
) -> Agent:
    """Trains all parts of an `options.call_and_return` together, with an on-policy learner.

    The manager must be an `options.value_policy`, or for PPOC an `options.softmax_policy`. Its
    values Q(s, ω) are the critic: they learn from intra-option targets, and are the baseline of the
    worker, whose own value goes unused. `terminate` must be an `options.LearnedTermination`.
    `bonus` is added to the reward of each step.
    """
    worker = joint.actor_critic("worker", policy.worker)
    manager, ends = policy.manager, policy.terminate
    if not (isinstance(manager, ValuePolicy) and isinstance(ends, options.LearnedTermination)):
        raise checks.UsageError("option_critic needs a value_policy and a LearnedTermination")
    if policy.succeed or policy.initiation or policy.subepisodes or policy.hide_goal:
        raise checks.UsageError(
            "option_critic takes no succeed, initiation, subepisodes or hide_goal"
        )

    def judge(params: Tree, embeddings: Tree, option: Array) -> tuple[Array, Array, Array | None]:
        """Q(s, ·), the logit of β(s, option), and those of the policy over options."""
        flat, held = trees.merge((embeddings, option))
        own = params["manager"], masks.lifted(flat)
        ending = ends.logit(params["termination"], flat, held)
        found = manager.values(*own), ending, manager.logits and manager.logits(*own)
        return jax.tree.map(lambda x: x.reshape(*option.shape, *x.shape[1:]), found)

    def arrival(values: Array, ending: Array, logits: Array | None, option: Array) -> Tree:
        chances = None if logits is None else jax.nn.softmax(logits)
        given: Tree = {"deliberation_cost": ends.deliberation_cost, "probabilities": chances}
        value = options.arrival_value(values, option, jax.nn.sigmoid(ending), **given)
        return value, options.staying_advantage(values, option, **given)

    def predict(params: Tree, obs: Tree, choices: Choice, activations: Tree) -> Tree:
        seen = encoding.embed_steps(policy.encoder, params["encoder"], obs["obs"], activations)
        values, ending, logits = judge(params, seen, obs["previous"])
        distribution, _ = worker.replay(
            params["worker"], {"obs": seen, "goal": obs["goal"]}, choices
        )
        losses = {
            "termination_loss": jnp.where(choices.first, 0.0, ends.loss(ending, obs["advantage"]))
        }
        if logits is not None:
            # The policy gradient over options, in expectation, as all their values are known.
            advantages = jax.lax.stop_gradient(values - values.mean(-1, keepdims=True))
            # Unscaled, an option that falls behind is never chosen again, and so never catches up.
            gain = jnp.sum(jax.nn.softmax(logits) * returns.standardize(advantages), axis=-1)
            losses["manager_loss"] = -gain - manager.entropy_weight * Categorical(logits).entropy()
        return distribution, _pick(values, obs["goal"]), losses

    def rows(params: Tree, stream: Stream) -> tuple[Experience, Metrics]:
        now, after = stream.extras, stream.next_extras
        # Each step arrives in `final_obs` under the option of the step before.
        arrived = trees.append(
            now.worker_timestep.final_obs, trees.index(after, -1).worker_timestep.final_obs
        )
        judged = judge(params, arrived["obs"], arrived["goal"])
        value, advantage = jax.vmap(jax.vmap(arrival))(*judged, arrived["goal"])
        own = _pick(judge(params, now.worker_timestep.obs["obs"], now.goal)[0], now.goal)
        obs = {"goal": now.goal, "previous": arrived["goal"][:-1], "advantage": advantage[:-1]}
        steps = stream.transitions._replace(
            obs={"obs": stream.transitions.obs, **obs}, reward=after.worker_timestep.reward
        )
        choices = now.worker._replace(value=own), after.worker._replace(final_value=value[1:])
        metrics = {"reward_per_step": steps.reward.mean(), "ends_per_step": after.decided.mean()}
        return experience(stream._replace(transitions=steps), *choices), metrics

    return joint.jointly(
        "options", policy, learner, rows, predict, bonus=bonus, unroll_length=unroll_length
    )


def _pick(values: Array, option: Array) -> Array:
    return jnp.take_along_axis(values, option[..., None], axis=-1)[..., 0]
