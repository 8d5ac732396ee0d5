"""A level: a policy, its reward, and how it learns in its own SMDP."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import jax
import jax.numpy as jnp

from intrinsic_control import bonuses
from intrinsic_control._core import checks, encoding, masks, trees, views
from intrinsic_control._core.actor_critic import ActorCritic
from intrinsic_control._core.normalizer import Normalizer
from intrinsic_control._core.self_training import SelfTraining
from intrinsic_control.agents import streams
from intrinsic_control.learners import OffPolicy
from intrinsic_control.learners.smdp.on_policy import on_policy
from intrinsic_control.learners.smdp.outcomes import from_outcomes
from intrinsic_control.learners.smdp.replaying import Correction, Replay, replaying
from intrinsic_control.learners.smdp.reward_terms import RewardTerms, paid_as_collected
from intrinsic_control.learners.smdp.self_training import by_itself
from intrinsic_control.learners.smdp.stream import IDLE, Stream, Training, adapted
from intrinsic_control.options.planning import PlanningManager
from intrinsic_control.options.terminations import longest_option
from intrinsic_control.replay import Sampler, uniformly
from intrinsic_control.types import (
    Agent,
    Array,
    Bonus,
    Learner,
    Network,
    Policy,
    Scalar,
    TimeStep,
    Trajectory,
    Transition,
    Tree,
)

Reward = Bonus | Callable[[Any], Scalar]
_OF_AN_OPTION = "terminate succeed initiation worker_reward move_goal discount subepisodes"
_OF_AN_OPTION += " hide_goal test_share"


class Level(Agent):
    """An agent that can also be a part of `hierarchy`."""

    training: Training | None = None
    """How it learns beside a shared encoder. A hierarchy has none, and is trained as any agent."""
    option: Mapping[str, Any] = {}
    """What it gives `options.call_and_return` as a manager."""
    shared_encoder: Literal["trains", "reads", "needs it fixed"] | None = "reads"


def level(
    policy: Policy | OffPolicy,
    learner: Learner | OffPolicy | None = None,
    *,
    reward: Reward | None = None,
    bonus: Reward | None = None,
    episodic_bonus: bool = True,
    observe: Callable[[Tree], Tree] | None = None,
    standardize: bool = False,
    encoder: Network | None = None,
    encode_goal: bool = False,
    unroll_length: int | None = None,
    replay: Replay | None = None,
    relabel: Sampler | None = None,
    correct: Correction | None = None,
    longest: int | None = None,
    params: Tree = None,
    frozen: bool = False,
    **option: Any,
) -> Level:
    """Trains `policy` as a flat agent in its own SMDP. Alone that is the task; in `hierarchy`, a
    worker's observations hold a goal, and a manager's actions are whole options.

    Args:
        policy: or an off-policy learner, which brings its own.
        learner: A2C or PPO, an off-policy learner, or None for a policy that learns from outcomes
            or not at all.
        reward: takes the place of the reward from above. It is a function of one of this level's
            transitions, or a `Bonus`; `bonuses.weighted_sum` mixes both kinds.
        bonus: the same, but added. An actor-critic with two values keeps it apart.
        episodic_bonus: if not, the bonus's returns run on into the next episode, so that the agent
            does not fear an end. That needs the second value.
        observe: (a batch of observations) -> what the policy sees. Rewards see them whole.
        standardize: join that into one vector, and scale it by its running moments.
        encoder: this level's own, which an on-policy learner trains. With it or `standardize`, the
            parameters are a dict of "encoder", "head" and perhaps "moments".
        encode_goal: give those two a worker's goal as well; otherwise it goes round them.
        unroll_length: this level's decisions between on-policy updates, by default 20. That of the
            lowest level is the agent's, and off-policy by default 1.
        replay: the settings of an off-policy learner's replay.
        relabel: draws its batches, as `subgoals.hindsight` does.
        correct: (key, option, worker_actions) -> the goal that an off-policy manager learns from in
            place of a `PastOption`'s own. Options of more than `longest` steps, by default the
            horizon of `terminate`, keep theirs.
        params: to begin with, such as trained skills.
        frozen: learn nothing, and act in evaluation as the level above has learned to expect.
        option: for a manager, `terminate`, `succeed`, `initiation`, `worker_reward`, `move_goal`,
            `discount`, `subepisodes`, `hide_goal` and `test_share` of `options.call_and_return`.
    """
    if isinstance(policy, OffPolicy):
        learner = learner or policy
        policy = policy.policy
    if not isinstance(policy, Policy):
        raise checks.UsageError("level takes a policy; an agent goes into hierarchy as it is")
    if unknown := option.keys() - _OF_AN_OPTION.split():
        raise checks.UsageError(f"level has no argument {', '.join(sorted(unknown))}")
    algorithm = learner if isinstance(learner, OffPolicy) else None
    greedy = algorithm.greedy if algorithm and algorithm.policy is policy and not frozen else None
    unroll_length = (1 if algorithm else 20) if unroll_length is None else unroll_length
    terms = RewardTerms(as_bonus(reward), as_bonus(bonus))
    if (replay or relabel or correct) and not algorithm:
        raise checks.UsageError("replay, relabel and correct need an off-policy learner")

    learner = None if frozen else learner
    training = IDLE
    if isinstance(policy, PlanningManager) and policy.review and not frozen:
        if reward or learner or encoder or standardize:
            raise checks.UsageError(
                "this manager learns from outcomes; give no reward, learner, encoder or standardize"
            )
        training = from_outcomes(policy.review)
    elif isinstance(policy, SelfTraining) and not frozen:
        if reward or bonus or learner or encoder or standardize:
            raise checks.UsageError(
                "this policy trains itself; give no reward, bonus, learner, encoder or standardize"
            )
        training, greedy = by_itself(policy), policy.greedy
    elif isinstance(learner, OffPolicy):
        if isinstance(policy, ActorCritic):
            raise checks.UsageError("an off-policy learner brings its own policy; give it alone")
        if encoder or not episodic_bonus:
            raise checks.UsageError("encoder and episodic_bonus=False need an on-policy learner")
        if relabel and terms.per_env:
            raise checks.UsageError("this bonus needs its steps in order, which relabel would undo")
        longest = longest or longest_option(option.get("terminate"), option.get("succeed"))
        if correct and not longest:
            raise checks.UsageError("terminate has no options.after; give longest, or add one")
        training = replaying(
            learner.learner,
            replay or Replay(),
            takes_discounts=learner.takes_discounts,
            sample=relabel or uniformly,
            terms=RewardTerms(None, None) if terms.per_env else terms,
            correct=correct,
            longest=longest or 0,
        )
    elif isinstance(learner, Learner):
        if not isinstance(policy, ActorCritic):
            raise checks.UsageError(
                "an on-policy learner needs an ActorCritic, such as networks.mlp_policy"
            )
        training = on_policy(policy, learner, unroll_length, episodic_bonus=episodic_bonus)
    elif learner:
        raise checks.UsageError(f"learner must be a Learner or an OffPolicy, not {type(learner)}")
    if frozen or not algorithm or terms.per_env:
        training = paid_as_collected(terms, training)

    checks.network(encoder=encoder or encoding.IDENTITY)
    front = None
    if encoder or standardize:
        scaler = Normalizer() if standardize else None
        front = views.Front(encoder or encoding.IDENTITY, scaler, encode_goal)
        training = _behind(front, training, learns=bool(learner))

    def dressed(policy: Policy) -> Policy:
        policy = front.before(policy) if front else policy
        policy = views.viewing(observe, policy) if observe else policy
        return policy if params is None else _starting_from(params, policy)

    training = _observing(observe, training) if observe else training
    made = as_agent(
        dressed(policy),
        adapted(training, lambda own, stream: (({}, own), stream), lambda pair, *_: pair[1]),
        unroll_length,
        greedy=greedy and dressed(greedy),
        name=algorithm.name if algorithm else "policy",
    )
    made.training, made.option = training, option
    if not learner:
        made.shared_encoder = None if params is None else "needs it fixed"
    elif not (algorithm or front):
        made.shared_encoder = "trains"
    return made


def as_bonus(reward: Reward | None) -> Bonus | None:
    return reward if reward is None or isinstance(reward, Bonus) else bonuses.stateless(reward)


def as_agent(
    policy: Policy,
    training: Training,
    unroll_length: int,
    *,
    greedy: Policy | None = None,
    name: str = "",
) -> Level:
    """`training` at the top, where the learner's own metrics are prefixed with `name`."""
    checks.count(unroll_length=unroll_length)

    def blank(params: Tree, timestep: TimeStep) -> Stream:
        key, plain = jax.random.key(0), timestep.described(None)
        carry = policy.initial_carry(key, params, timestep)
        _, action, extras = policy.act(key, params, carry, timestep)
        info = {**plain.info, "env_steps": jnp.zeros_like(timestep.reward, jnp.float32)}
        steps, info, noted = jax.tree.map(
            lambda leaf: jnp.broadcast_to(leaf, (unroll_length, *jnp.shape(leaf))),
            (Transition.blank(timestep.obs, action), info, extras),
        )
        return streams.of_trajectory(Trajectory(steps, info, noted, carry, timestep), extras)

    def init(key: Array, params: Tree, timestep: TimeStep) -> Tree:
        return training.init(key, params, blank(params, timestep))

    def learn(key: Array, state: Tree, params: Tree, trajectory: Trajectory) -> Tree:
        act_key = jax.random.split(key, 3)[0]
        closing = policy.act(act_key, params, trajectory.carry, trajectory.timestep)[2]
        stream = streams.of_trajectory(trajectory, closing)
        state, params, metrics = training.learn(key, state, params, stream)
        return state, params, {x if "/" in x else f"{name}/{x}": metrics[x] for x in metrics}

    @jax.jit
    def restart(state: Tree, params: Tree, timestep: TimeStep) -> Tree:
        return training.restart(state, params, blank(params, timestep))

    return Level(policy, init, learn, unroll_length, greedy, restart)


def _starting_from(params: Tree, policy: Policy) -> Policy:
    def init(key: Array, timestep: TimeStep) -> Tree:
        checks.like(jax.eval_shape(policy.init, key, timestep), params=params)
        return jax.tree.map(jnp.array, params)

    return replace(policy, init=init)


def _observing(observe: Callable[[Tree], Tree], training: Training) -> Training:
    def enter(params: Tree, stream: Stream) -> tuple[Tree, Stream]:
        def embed(*inputs: Tree) -> Tree:
            obs = stream.embed(*inputs)
            return masks.carried(obs, jax.vmap(observe)(obs))

        return params, stream._replace(embed=embed)

    return adapted(training, enter)


def _behind(front: views.Front, training: Training, *, learns: bool) -> Training:
    """To `training`, the encoder of `front` takes a shared one's place."""
    scaler = front.normalizer

    def enter(params: Tree, stream: Stream) -> tuple[Tree, Stream]:
        shared, own = params

        def prepare(obs: Tree) -> Tree:
            obs = stream.shown(shared, obs)
            return front.on_input(jax.vmap(partial(scaler.apply, own)), obs) if scaler else obs

        def embed(weights: Tree, obs: Tree, known: Tree) -> Tree:
            return front.on_input(
                lambda x: encoding.embed_steps(front.encoder, weights, x, known), obs
            )

        return (own["encoder"], own["head"]), stream._replace(
            extras=stream.extras[0],
            next_extras=stream.next_extras[0],
            prepare=prepare,
            embed=embed,
            activations=stream.extras[1] if stream.mask is None else None,  # A queue keeps none.
        )

    def leave(learned: Tree, params: Tree, stream: Stream) -> Tree:
        (weights, head), (shared, own) = learned, params
        raw = trees.merge(front.input(stream.shown(shared, stream.transitions.obs)))
        scaled = scaler.apply(own, raw) if scaler else raw
        own = {**own, "encoder": encoding.observe(front.encoder, weights, scaled), "head": head}
        return shared, scaler.observe(own, raw, trees.merge(stream.mask)) if scaler else own

    return adapted(training, enter, leave if learns else lambda learned, params, _: params)
