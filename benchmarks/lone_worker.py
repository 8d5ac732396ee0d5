"""The planning agent's own worker as a flat baseline: it has the same learner and the same
relabelling across tasks, and sees everything, but it gets no selector, plan or subgoal."""

from dataclasses import replace

from examples import control_what_you_can as example
from intrinsic_control import experiment, task_graphs


def main(config: example.Config) -> None:
    recipe = example.RECIPES[config.env]
    recipe["features"] = {"sight": 1e3, "all_pairs": True}
    env = recipe["env"](shuffle_seed=config.shuffle_seed)
    parts = replace(
        example.make_parts(env, config),
        selector=task_graphs.uniform_selector(len(env.tasks)),
        planner=task_graphs.fixed_planner(task_graphs.TaskGraph(dict.fromkeys(env.tasks))),
        surprise=None,
    )
    episodes = len(env.tasks) * config.evaluation_episodes
    fresh = recipe["env"](num_envs=episodes, shuffle_seed=config.shuffle_seed)
    agent = parts.agent(env, **recipe.get("agent", {}))
    experiment.run(config, env, agent, evaluator=experiment.competence(parts, fresh))


if __name__ == "__main__":
    experiment.command_line(main, example.Config)
