"""One peer's SAC, for `sac_speed`. It runs in the peer's own Python environment.

    python sac_peers.py sb3|sbx|rejax rate|solve SEED TASK

`rate` prints updates per second at 2 x 256 and batch 256. `solve` uses the settings that the peer
publishes for the task, and prints the mean return of fresh episodes from time to time.
"""

import importlib
import sys
import time
from collections.abc import Iterator

STRETCH = 500
EPISODES = 20


def stable_baselines(module: str, solve: bool, seed: int, task: str) -> Iterator[float]:
    """Both take the settings of RL Baselines3 Zoo, and default to 2 x 256 and batch 256."""
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    pendulum = task == "Pendulum-v1"
    published = {"learning_rate": 1e-3} if pendulum else {"learning_starts": 10_000}
    model = importlib.import_module(module).SAC("MlpPolicy", task, seed=seed, **published)
    fresh = make_vec_env(task, EPISODES, seed=seed + 1000)
    while True:
        model.learn(STRETCH if pendulum else 2 * STRETCH, reset_num_timesteps=False)
        began = model.num_timesteps > model.learning_starts
        yield evaluate_policy(model, fresh, EPISODES)[0] if solve and began else float("nan")


def rejax(solve: bool, seed: int, task: str) -> Iterator[float]:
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
        env=task,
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


def main(peer: str, mode: str, seed: str, task: str) -> None:
    solve, modules = mode == "solve", {"sb3": "stable_baselines3", "sbx": "sbx"}
    if peer == "rejax":
        stretches = rejax(solve, int(seed), task)
    else:
        stretches = stable_baselines(modules[peer], solve, int(seed), task)
    if solve:
        for score in stretches:
            print(f"episode_return {score}", flush=True)
    next(stretches)
    began = time.perf_counter()
    next(stretches), next(stretches)
    print(2 * STRETCH / (time.perf_counter() - began))


if __name__ == "__main__":
    main(*sys.argv[1:])
