"""A user's Gymnasium simulator: a chest that needs a key and an axe, and a statue that is fixed."""

import gymnasium
import numpy as np

from intrinsic_control import envs

THINGS = ("key", "axe", "chest", "statue")
MOVES = np.array([[1, 0], [-1, 0], [0, 1], [0, -1], [0, 0]])


class Chest(gymnasium.Env):
    """It shows the agent's place, each thing's place, and which things have been taken."""

    observation_space = gymnasium.spaces.Box(0, 7, (14,))
    action_space = gymnasium.spaces.Discrete(5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.places = np.stack(np.divmod(self.np_random.choice(64, 5, replace=False), 8), 1)
        self.taken, self.time = np.zeros(4, bool), 0
        return self.observe(), {}

    def step(self, action):
        self.places[0] = np.clip(self.places[0] + MOVES[action], 0, 7)
        here = (self.places[1:] == self.places[0]).all(axis=1)
        self.taken |= here & [True, True, self.taken[:2].all(), False]
        self.time += 1
        return self.observe(), 0.0, False, self.time == 60, {}

    def observe(self):
        return np.float32([*self.places.ravel(), *self.taken])


def make(*, num_envs, seed):
    env = envs.from_gymnasium(Chest, num_envs=num_envs, seed=seed)
    taken = {name: lambda obs, n=n: obs[10 + n] > 0 for n, name in enumerate(THINGS)}
    return envs.with_tasks(env, {"agent": (0, 1), **taken}, time_limit=60, radius=0.75)
