"""One actor-critic on the environment's own reward."""

import jax

from intrinsic_control import actor_critic, checks, encoding, trees
from intrinsic_control.actor_critic import ActorCritic
from intrinsic_control.types import (
    Agent,
    Array,
    Learner,
    Metrics,
    Network,
    Policy,
    TimeStep,
    Trajectory,
    Tree,
)


def flat(
    head: ActorCritic,
    learner: Learner,
    *,
    encoder: Network = encoding.IDENTITY,
    unroll_length: int = 20,
) -> Agent:
    """Trains `head` and `encoder` with an on-policy learner, every `unroll_length` steps.

    The parameters are a dict of "encoder" and "head".
    """
    checks.count(unroll_length=unroll_length)

    def see(params: Tree, timestep: TimeStep) -> tuple[TimeStep, encoding.Encoding]:
        return encoding.encode_timestep(encoder, params["encoder"], timestep)

    def init_params(key: Array, timestep: TimeStep) -> Tree:
        encoder_key, head_key = jax.random.split(key)
        params = {"encoder": encoder.init(encoder_key, timestep.obs)}
        return {**params, "head": head.init(head_key, see(params, timestep)[0])}

    def initial_carry(key: Array, params: Tree, timestep: TimeStep) -> Tree:
        return head.initial_carry(key, params["head"], see(params, timestep)[0])

    def act(key: Array, params: Tree, carry: Tree, timestep: TimeStep) -> tuple[Tree, Tree, Tree]:
        seen, encoded = see(params, timestep)
        carry, action, choice = head.act(key, params["head"], carry, seen)
        return carry, action, (choice, encoded.activations)

    def init(key: Array, params: Tree, timestep: TimeStep) -> Tree:
        return learner.init(key, (params["encoder"], params["head"]), None)

    def learn(
        key: Array, state: Tree, params: Tree, trajectory: Trajectory
    ) -> tuple[Tree, Tree, Metrics]:
        choices, activations = trajectory.extras
        # One more choice, which is never played, closes the last step.
        closing, _ = act(key, params, trajectory.carry, trajectory.timestep)[2]
        batch = actor_critic.experience(
            encoder, head, trajectory.transitions.obs, trees.append(choices, closing), activations
        )
        state, learned, metrics = learner.update(
            key, state, (params["encoder"], params["head"]), batch
        )
        params = {"encoder": learned[0], "head": learned[1]}
        return state, params, {f"policy/{name}": value for name, value in metrics.items()}

    return Agent(Policy(init_params, initial_carry, act), init, learn, unroll_length)
