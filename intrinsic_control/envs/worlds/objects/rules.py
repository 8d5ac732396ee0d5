"""Draws one world's objects, their prerequisites and its physics."""

from typing import NamedTuple

import numpy as np

from intrinsic_control._core import checks

AGENT = "agent"
DEEPEST = 4
# The sizes of an object's alternatives: free, a chain, AND, OR, and both.
_FORMS = (0,), (1,), (2,), (1, 1), (2, 1)
_CHANCES = 0.1, 0.25, 0.3, 0.25, 0.1


class Rules(NamedTuple):
    """What is hidden from an agent."""

    prerequisites: dict[str, list[list[str]] | None]
    """For the agent and each object, as in a run's summary; None if it can never be picked up."""
    drift: tuple[float, ...]
    """Each object's speed when it is left alone, as a share of the agent's."""
    unit: float
    """The radius of success and of picking up, and the agent's top speed on each axis."""
    inertia: float
    discrete: bool


def object_rules(
    world: int = 0, *, objects: int | None = None, distractors: int | None = None
) -> Rules:
    """The rules of `object_world` with these arguments, against which to score a learned graph."""
    checks.count(0, world=world)
    # NumPy promises that this generator's stream never changes, which stored runs rely on.
    rng = np.random.RandomState(world % 2**32)
    unit, inertia, discrete = 10 ** rng.uniform(-1, 1), rng.uniform(0, 0.6), rng.rand() < 0.25
    checks.count(0, distractors=distractors or 0)
    objects = rng.randint(4, 13) if objects is None else objects
    checks.count(objects=objects)
    if distractors is None:
        distractors = min(rng.randint(1, objects // 3 + 2), objects - 1)
    if distractors >= objects:
        raise checks.UsageError(f"objects is {objects}; give more, for {distractors} distractors")

    needs = _graph(rng, objects - distractors)
    order = rng.permutation(objects)
    names = [f"object{1 + number}" for number in np.argsort(order)]
    speeds = rng.uniform(0.05, 0.25, objects) * (rng.rand(objects) < 0.5)
    found: dict[str, list[list[str]] | None] = {AGENT: [[]]}
    for own in order:
        ways = needs[own] if own < len(needs) else ()
        found[names[own]] = [[names[x] for x in way] or [AGENT] for way in ways] or None
    drift = np.where(order < len(needs), 0.0, speeds[order])
    return Rules(found, tuple(drift.tolist()), float(unit), float(inertia), bool(discrete))


def _graph(rng: np.random.RandomState, count: int) -> list[list[list[int]]]:
    """No object's prerequisites lead to one another, so none is redundant."""
    needs: list[list[list[int]]] = []
    depths: list[int] = []
    ancestors: list[set[int]] = []
    for _ in range(count):
        form, parents = _FORMS[rng.choice(len(_FORMS), p=_CHANCES)], list[int]()
        for other in rng.permutation(len(needs)).tolist():
            related = any(other in ancestors[x] or x in ancestors[other] for x in parents)
            if depths[other] < DEEPEST and not related and len(parents) < sum(form):
                parents.append(other)
        if len(parents) < sum(form):
            form, parents = (0,), []
        needs.append([x.tolist() for x in np.split(np.array(parents), np.cumsum(form)[:-1])])
        depths.append(1 + max((depths[x] for x in parents), default=0))
        ancestors.append(set(parents).union(*(ancestors[x] for x in parents)))
    return needs
