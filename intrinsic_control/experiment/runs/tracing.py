"""What tracing shows of an environment and of a sweep's settings, before anything is compiled."""

from collections.abc import Callable, Sequence

import jax
import numpy as np
from jax.extend import core
from jax.interpreters import partial_eval

from intrinsic_control import envs
from intrinsic_control._core.checks import UsageError
from intrinsic_control.experiment.training.trainer import trainer
from intrinsic_control.types import Agent, Array, Env, Tree

MakeAgent = Callable[[dict[str, Array]], Agent]
"""(the traced values of some settings) -> the agent"""

# Every other way to call Python is an effect of the program.
_PURE_CALLBACKS = {"pure_callback", "buffer_callback"}
_NEEDS_A_NUMBER = (
    jax.errors.ConcretizationTypeError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
)


def calls_host(env: Env) -> bool:
    """Whether a reset or a step calls back into Python."""

    def step(key: Array) -> Tree:
        return env.step(key, env.reset(key)[0], envs.zeros(env.action_spec, env.num_envs))

    return not env.restorable or _has_callback(jax.make_jaxpr(step)(jax.random.key(0)).jaxpr)


def check_swept(env: Env, make_agent: MakeAgent, names: Sequence[str]) -> None:
    """Refuses a setting that the agent needs as a plain number, or on which nothing depends."""
    try:
        jaxpr = _first_iteration(env, make_agent, names)
    except _NEEDS_A_NUMBER:
        _first_iteration(env, make_agent, [])  # It raises if no swept setting is the cause.
        for name in names:
            try:
                _first_iteration(env, make_agent, [name])
            except _NEEDS_A_NUMBER as error:
                raise UsageError(
                    f"{name} cannot be swept, since the agent needs it as a plain number: "
                    f"{str(error).splitlines()[0]}"
                ) from error
        raise
    used = partial_eval.dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars))[1]
    if unused := [name for name, is_used in zip(names, used, strict=True) if not is_used]:
        raise UsageError(f"{', '.join(unused)} has no effect on this agent; do not sweep it")


def _has_callback(jaxpr: core.Jaxpr) -> bool:
    own = jaxpr.effects or any(eqn.primitive.name in _PURE_CALLBACKS for eqn in jaxpr.eqns)
    return bool(own) or any(map(_has_callback, core.subjaxprs(jaxpr)))


def _first_iteration(env: Env, make_agent: MakeAgent, names: Sequence[str]) -> core.Jaxpr:
    """All that an agent computes, as a program whose inputs are the settings `names`."""

    def compute(*values: Array) -> Tree:
        agent, key = make_agent(dict(zip(names, values, strict=True))), jax.random.key(0)
        training = trainer(env, agent)
        state = training.init(key)
        results: list[Tree] = [state, training.step(key, state)]
        if agent.greedy:
            params, timestep = state.params, state.actor.timestep
            carry = agent.greedy.initial_carry(key, params, timestep)
            results.append(agent.greedy.act(key, params, carry, timestep))
        return results

    return jax.make_jaxpr(compute)(*[jax.ShapeDtypeStruct((), np.float32)] * len(names)).jaxpr
