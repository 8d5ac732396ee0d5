import jax
import numpy as np

from intrinsic_control import envs

KEY = jax.random.key(0)
TO_KEY = "rrrrrrr" + "dddddd" + "lllllll" + "d"
TO_DOOR = "u" + "rrrrrrr" + "uuuuuu" + "lllllllll" + "uu"


def walk(moves):
    env = envs.key_door(num_envs=1)
    actions = np.array([[".urdl".index(move)] for move in moves])
    return jax.lax.scan(
        lambda state, action: env.step(KEY, state, action), env.reset(KEY)[0], actions
    )[1]


def test_the_key_pays_once_and_then_the_door_ends_the_episode():
    steps = walk(TO_KEY + "." + TO_DOOR)
    assert np.flatnonzero(steps.reward).tolist() == [20, 46]
    assert (
        np.flatnonzero(steps.terminated).tolist()
        == np.flatnonzero(steps.info["success"]).tolist()
        == [46]
    )


def test_the_door_needs_the_key_and_walls_block():
    steps = walk("uull" + "r" * 8)
    assert not steps.reward.any() and not steps.done.any()
    walker = np.argwhere((np.asarray(steps.obs[-1, 0]) == (255, 40, 40)).all(-1))
    assert walker.tolist() == [[0, 8], [0, 9], [1, 8], [1, 9]]
