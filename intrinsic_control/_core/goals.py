"""The one format of a goal-conditioned observation, {"obs": ..., "goal": ...}.

An environment may name its goal otherwise, as Gymnasium's do. Only this module knows how.
"""

from intrinsic_control._core import checks, masks
from intrinsic_control.types import Tree

# The goal's key, and a key that must come with it.
_FORMATS = {
    "goal": "obs",
    "desired_goal": "desired_goal",
    "goals": "observation",
    "skill": "observation",
}


def joined(obs: Tree, goal: Tree) -> Tree:
    return {"obs": obs, "goal": goal}


def is_joined(obs: Tree) -> bool:
    return isinstance(obs, dict) and obs.keys() == {"obs", "goal"}


def is_in(obs: Tree) -> bool:
    """Whether `obs` holds a goal."""
    return is_in(obs.obs) if isinstance(obs, masks.Restricted) else _key(obs) is not None


def desired(obs: Tree) -> Tree:
    """The goal that `obs` holds."""
    return desired(obs.obs) if isinstance(obs, masks.Restricted) else obs[_required_key(obs)]


def replaced(obs: Tree, goal: Tree) -> Tree:
    """`obs` with another goal."""
    if isinstance(obs, masks.Restricted):
        return obs._replace(obs=replaced(obs.obs, goal))
    return {**obs, _required_key(obs): goal}


def state(obs: Tree) -> Tree:
    """`obs` without any goal: what the environment itself looks like."""
    if not is_in(obs):
        return obs
    if isinstance(obs, masks.Restricted):
        return obs._replace(obs=state(obs.obs))
    key = _required_key(obs)
    rest = {name: part for name, part in obs.items() if name != key}
    wraps = key in ("goal", "skill") and len(rest) == 1
    return state(rest[_FORMATS[key]]) if wraps else rest


def is_gymnasiums(obs: Tree) -> bool:
    """Whether an observation, or its spec, is a dict with an achieved and a desired goal."""
    return isinstance(obs, dict) and {"achieved_goal", "desired_goal"} <= obs.keys()


def require(observation_spec: Tree, user: str) -> None:
    if not is_gymnasiums(observation_spec):
        raise checks.UsageError(
            f'{user} needs a task with a goal, whose observations hold "achieved_goal" and '
            '"desired_goal", such as FetchPush-v4, PointMaze_UMaze-v3, hook or arena'
        )


def _key(obs: Tree) -> str | None:
    names = obs.keys() if isinstance(obs, dict) else ()
    return next((key for key, other in _FORMATS.items() if key in names and other in names), None)


def _required_key(obs: Tree) -> str:
    if (key := _key(obs)) is None:
        raise checks.UsageError(
            "this needs goal-conditioned observations: those of a level below a manager, or of a "
            'task with "achieved_goal" and "desired_goal"'
        )
    return key
