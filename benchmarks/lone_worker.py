"""The planning agent's own worker as a flat baseline: it has the same learner and the same
relabelling across tasks, but it gets no selector, plan or subgoal."""

from dataclasses import replace

from examples import control_what_you_can as example
from intrinsic_control import agents, envs, experiment, task_graphs


def make_parts(env: envs.TaskEnv, config: example.Config) -> agents.TaskPlanning:
    return replace(
        example.make_parts(env, config),
        selector=task_graphs.uniform_selector(len(env.tasks)),
        planner=task_graphs.fixed_planner(task_graphs.TaskGraph(dict.fromkeys(env.tasks))),
        surprise=None,
    )


if __name__ == "__main__":
    experiment.command_line(lambda config: example.main(config, make_parts), example.Config)
