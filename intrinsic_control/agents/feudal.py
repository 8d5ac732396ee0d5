"""A manager that points and a worker that follows, trained together (Vezhnevets et al., 2017)."""

import jax
import jax.numpy as jnp

from intrinsic_control import options, subgoals
from intrinsic_control._core import checks, encoding, masks, trees, vectors
from intrinsic_control._core.actor_critic import Choice, Experience
from intrinsic_control._core.distributions import Levels
from intrinsic_control.agents import joint
from intrinsic_control.agents.levels import Reward
from intrinsic_control.learners.smdp.on_policy import experience
from intrinsic_control.learners.smdp.stream import Stream
from intrinsic_control.options.executor import OptionExtras
from intrinsic_control.options.terminations import longest_option
from intrinsic_control.types import Agent, Array, Learner, Metrics, Tree


def feudal(
    policy: options.Hierarchy,
    learner: Learner,
    *,
    unroll_length: int = 40,
    bonus: Reward | None = None,
) -> Agent:
    """Trains an `options.call_and_return` whose `directing_manager` acts at every step.

    The manager learns by the transition policy gradient: its advantage weighs the cosine between
    its direction and the way that the latent state then went. Both levels are in one update, so
    the learner may have a discount for each, as [the manager's, the worker's]. `bonus` is added to
    the rewards of both.
    """
    manager = joint.actor_critic("manager", policy.manager)
    worker = joint.actor_critic("worker", policy.worker)
    if longest_option(policy.terminate) != 1 or policy.succeed or policy.subepisodes:
        raise checks.UsageError("feudal needs terminate=options.after(1), and no other ends")

    def predict(params: Tree, obs: Tree, choices: Choice, activations: Tree) -> Tree:
        seen = encoding.embed_steps(policy.encoder, params["encoder"], obs["obs"], activations)
        above, below = choices.context
        pointing, high = manager.replay(params["manager"], masks.lifted(seen), above)
        acting, low = worker.replay(params["worker"], {**obs, "obs": seen}, below)
        return Levels((pointing, acting)), jnp.stack([high, low], -1)

    def rows(params: Tree, stream: Stream) -> tuple[Experience, Metrics]:
        now, after = stream.extras, stream.next_extras
        if not isinstance(now.goal, options.Heading):
            raise checks.UsageError("feudal needs an options.directing_manager")
        way = ways_gone(trees.append(now, trees.index(after, -1)))[:-1]
        agreement = vectors.cosine(way, now.manager.sample)
        both = now.manager._replace(sample=way, log_prob=agreement), now.worker

        def of_level(choices: Choice, following: Choice) -> Experience:
            steps = stream.transitions._replace(obs=None, reward=following.reward)
            numbers = choices._replace(sample=None, context=None)
            return experience(stream._replace(transitions=steps), numbers, following)

        each = map(of_level, both, (after.manager, after.worker), strict=True)
        batch = jax.tree.map(lambda *pair: jnp.stack(pair, -1), *each)
        return batch._replace(
            obs={"obs": stream.transitions.obs, "goal": now.goal},
            choices=batch.choices._replace(sample=(way, now.worker.sample), context=both),
            mask=batch.mask[..., 0],
        ), {"cosine": agreement.mean(), "worker_reward": after.worker.reward.mean()}

    return joint.jointly(
        "feudal", policy, learner, rows, predict, bonus=bonus, unroll_length=unroll_length
    )


def ways_gone(extras: OptionExtras) -> Array:
    """[T, B, D]: how the latent state moved within the horizon after each direction was given."""
    origins = extras.goal.origins
    of_each = jax.vmap(subgoals.displacements, (1, 1, None), 1)
    return of_each(origins[:, :, -1], extras.manager.first, origins.shape[2])
