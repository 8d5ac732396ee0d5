"""A manager that points and a worker that follows, trained together (Vezhnevets et al., 2017)."""

import jax
import jax.numpy as jnp

from intrinsic_control import options, subgoals
from intrinsic_control._core import actor_critic, checks, encoding, masks, vectors
from intrinsic_control._core.actor_critic import Choice
from intrinsic_control._core.distributions import Levels
from intrinsic_control.agents import levels
from intrinsic_control.options.call_and_return import OptionExtras
from intrinsic_control.options.terminations import longest_option
from intrinsic_control.types import Agent, Array, Learner, Metrics, Trajectory, Tree


def feudal(policy: options.Hierarchy, learner: Learner, *, unroll_length: int = 40) -> Agent:
    """Trains an `options.call_and_return` whose `directing_manager` acts at every step.

    The manager learns by the transition policy gradient: its advantage weighs the cosine between
    its direction and the way that the latent state then went. Both levels are in one update, so
    the learner may have a discount for each, as [the manager's, the worker's].
    """
    checks.count(unroll_length=unroll_length)
    manager = levels.trainable("manager", policy.manager)
    worker = levels.trainable("worker", policy.worker)
    if not _decides_every_step(policy):
        raise checks.UsageError("feudal needs terminate=options.after(1), and no other ends")

    def predict(params: Tree, obs: Tree, choices: Choice, activations: Tree) -> Tree:
        seen = encoding.embed_steps(policy.encoder, params["encoder"], obs["obs"], activations)
        above, below = choices.context
        pointing, high = manager.replay(params["manager"], masks.lifted(seen), above)
        acting, low = worker.replay(params["worker"], {**obs, "obs": seen}, below)
        return Levels((pointing, acting)), jnp.stack([high, low], -1)

    def learn(
        key: Array, state: Tree, params: Tree, trajectory: Trajectory
    ) -> tuple[Tree, Tree, Metrics]:
        act_key, learner_key = jax.random.split(key)
        closed = levels.closed(act_key, policy, params, trajectory)
        if not isinstance(closed.goal, options.Heading):
            raise checks.UsageError("feudal needs an options.directing_manager")
        way = ways_gone(closed)
        agreement = vectors.cosine(way, closed.manager.sample)
        both = closed.manager._replace(sample=way, log_prob=agreement), closed.worker
        numbers = (choices._replace(sample=None, context=None) for choices in both)
        choices = jax.tree.map(lambda *each: jnp.stack(each, -1), *numbers)
        choices = choices._replace(sample=(way, closed.worker.sample), context=both)
        obs = {"obs": trajectory.transitions.obs, "goal": trajectory.extras.goal}
        batch = actor_critic.between(predict, obs, choices, trajectory.extras.activations)
        state, params, metrics = learner.update(learner_key, state, params, batch)
        metrics |= {"cosine": agreement[:-1].mean(), "worker_reward": batch.reward[..., 1].mean()}
        return state, params, {f"feudal/{name}": value for name, value in metrics.items()}

    return levels.jointly(policy, learner, learn, unroll_length)


def ways_gone(extras: OptionExtras) -> Array:
    """[T, B, D]: how the latent state moved within the horizon after each direction was given."""
    origins = extras.goal.origins
    of_each = jax.vmap(subgoals.displacements, (1, 1, None), 1)
    return of_each(origins[:, :, -1], extras.manager.first, origins.shape[2])


def _decides_every_step(policy: options.Hierarchy) -> bool:
    other_ends = policy.succeed or policy.subepisodes
    return longest_option(policy.terminate) == 1 and not other_ends
