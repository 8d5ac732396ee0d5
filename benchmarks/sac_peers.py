"""One peer's SAC on Pendulum-v1, for `sac_speed`. It runs in the peer's own Python environment.

    python sac_peers.py sb3|sbx|rejax rate|solve SEED

`rate` prints updates per second at 2 x 256 and batch 256. `solve` uses the settings that the peer
publishes for Pendulum, and prints the steps so far and the mean return after every 500 steps.
"""

import importlib
import itertools
import sys
import time
from collections.abc import Iterator

STRETCH = 500
EPISODES = 20


def stable_baselines(module: str, solve: bool, seed: int) -> Iterator[float]:
    """Both take the settings of RL Baselines3 Zoo, and default to 2 x 256 and batch 256."""
    import numpy as np
    from stable_baselines3.common.env_util import make_vec_env

    sac = importlib.import_module(module).SAC
    model = sac("MlpPolicy", "Pendulum-v1", learning_rate=1e-3, seed=seed)
    fresh = make_vec_env("Pendulum-v1", EPISODES, seed=seed + 1000)
    while True:
        model.learn(STRETCH, reset_num_timesteps=False)
        obs, total = fresh.reset(), np.zeros(EPISODES)
        for _ in range(200 * solve):
            obs, reward, *_ = fresh.step(model.predict(obs, deterministic=True)[0])
            total += reward
        yield float(total.mean())


def rejax(solve: bool, seed: int) -> Iterator[float]:
    import jax
    from rejax import SAC
    from rejax.evaluate import evaluate

    published = {
        "agent_kwargs": {"activation": "swish"},
        "learning_rate": 0.01,
        "polyak": 0.98,
        "normalize_observations": True,
    }
    sac = SAC.create(
        env="Pendulum-v1",
        num_envs=1,
        buffer_size=10_000,
        fill_buffer=256,
        batch_size=256,
        **(published if solve else {"hidden_layer_sizes": (256, 256)}),
    )

    @jax.jit
    def stretch(state: object) -> tuple[object, object]:
        after = jax.lax.fori_loop(0, STRETCH, lambda _, state: sac.train_iteration(state), state)
        if not solve:
            return after, after.global_step
        played = evaluate(sac.make_act(after), after.rng, sac.env, sac.env_params, EPISODES, 200)
        return after, played[1].mean()

    # Weakly typed leaves would compile the stretch twice.
    state = jax.jit(sac.init_state)(jax.random.PRNGKey(seed))
    state = jax.tree.map(lambda leaf: leaf.astype(leaf.dtype), state)
    while True:
        state, score = stretch(state)
        yield float(score)


def main(peer: str, mode: str, seed: str) -> None:
    solve, modules = mode == "solve", {"sb3": "stable_baselines3", "sbx": "sbx"}
    if peer == "rejax":
        stretches = rejax(solve, int(seed))
    else:
        stretches = stable_baselines(modules[peer], solve, int(seed))
    if solve:
        for steps, score in zip(itertools.count(STRETCH, STRETCH), stretches):
            print(f"{steps} episode_return {score}", flush=True)
    next(stretches)
    began = time.perf_counter()
    next(stretches), next(stretches)
    print(2 * STRETCH / (time.perf_counter() - began))


if __name__ == "__main__":
    main(*sys.argv[1:])
