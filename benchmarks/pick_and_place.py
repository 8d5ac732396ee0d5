"""envpool's FetchPickAndPlace as a world with two tasks. The object's goals are the game's own."""

from intrinsic_control import envs


def make(*, num_envs: int, seed: envs.Seeds) -> envs.TaskEnv:
    return envs.with_tasks(
        envs.make("FetchPickAndPlace-v4", num_envs=num_envs, seed=seed),
        {"gripper": (0, 1, 2), "object": (3, 4, 5)},
        goals={
            "gripper": ([1.19, 0.6, 0.42], [1.49, 0.9, 0.7]),
            "object": lambda key, obs: obs["desired_goal"],
        },
        time_limit=50,
    )
