import jax
import jax.numpy as jnp
import numpy as np
import pytest

from intrinsic_control import envs


def test_the_family_has_what_it_promises():
    def depth(needs, name):
        return max((1 + depth(needs, x) for way in needs[name] for x in way), default=0)

    rules = [envs.object_rules(world) for world in range(200)]
    graphs = [x.prerequisites for x in rules]
    assert {len(x) - 1 for x in graphs} == set(range(4, 13))
    assert max(depth(x, name) for x in graphs for name in x if x[name]) == 4
    forms = {tuple(map(len, ways or ())) for x in graphs for ways in x.values()}
    assert forms == {(), (0,), (1,), (2,), (1, 1), (2, 1)}
    kinds = {
        (ways is None, speed > 0)
        for x in rules
        for ways, speed in zip([*x.prerequisites.values()][1:], x.drift, strict=True)
    }
    assert kinds == {(False, False), (True, False), (True, True)}
    assert envs.object_rules(106).prerequisites["object1"] == [["object2", "object3"]]
    with pytest.raises(ValueError, match="for 8 distractors"):
        envs.object_rules(objects=8, distractors=8)


@pytest.mark.parametrize("world", [101, 106])
def test_an_object_is_picked_up_just_when_it_is_near_and_its_prerequisites_are_held(world):
    rules, env = envs.object_rules(world), envs.object_world(num_envs=24, world=world)
    names = list(rules.prerequisites)

    def tour(loop, step):
        (state, obs), (key, time) = loop, step
        places = obs["observation"][:, : 2 * len(names)].reshape(24, -1, 2) / rules.unit
        aim = jax.random.randint(jax.random.key(time // 14), (24,), 1, len(names))
        push = jnp.clip(places[np.arange(24), aim] - places[:, 0], -1, 1)
        if rules.discrete:
            push = jnp.int32((jnp.round(push) + 1) @ jnp.array([3.0, 1.0]))
        state, result = env.step(key, state, envs.TaskAction(push, jnp.full(24, 6)))
        return (state, result.obs), (obs["observation"], result.final_obs["observation"])

    state, first = env.reset(jax.random.key(0))
    steps = jax.random.split(jax.random.key(1), 199), np.arange(199)
    before, after = jax.device_get(jax.lax.scan(tour, (state, first.obs), steps)[1])
    places = [
        x[..., : 2 * len(names)].reshape(199, 24, -1, 2) / rules.unit for x in (before, after)
    ]
    held = {name: before[..., number - len(names)] > 0 for number, name in enumerate(names)}
    held["agent"] = np.ones((199, 24), bool)
    moves = places[1] - places[0]
    for number, name in enumerate(names[1:], 1):
        ways = rules.prerequisites[name] or []
        met = np.any([np.all([held[x] for x in way], 0) for way in ways], 0)
        near = np.linalg.norm(places[1][:, :, number] - places[1][:, :, 0], axis=-1) <= 1
        now = after[..., number - len(names)] > 0
        np.testing.assert_array_equal(now, held[name] | met & near)
        own = moves[:, :, number]
        np.testing.assert_allclose(own[held[name]], moves[:, :, 0][held[name]], atol=1e-4)
        speed = np.linalg.norm(own[~held[name]], axis=-1).max()
        assert speed == pytest.approx(rules.drift[number - 1], abs=1e-4)
    assert held["object1"].any()
