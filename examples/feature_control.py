"""Feature control and pixel control as intrinsic motivation (Dilokthanakul et al., 2017): a
manager names a feature or a patch of the screen, and a worker is paid for changing it."""

from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import jax.numpy as jnp

from intrinsic_control import agents, checks, experiment, networks, options, rewards
from intrinsic_control.types import Agent, Array, Env

FEATURES, PATCHES_PER_SIDE = 32, 6
MONTEZUMA = """--control pixel --eta 0.5 --learner ppo --num-envs 128 --manager-bptt 2
    --gae-lambda 0.9 --entropy-weight 0.0015 --manager-entropy-weight 0.01 --learning-rate 5e-4
    --cool-after 5000000 --steps 6500000 --report-every 100000 --discount 0.98"""


@dataclass(frozen=True, kw_only=True)
class Config(experiment.PolicyGradientConfig):
    """Trains the two-level agent or a flat baseline, and films it. See --preset montezuma."""

    out: Path = Path("runs/feature_control")
    agent: str = "two-level"
    """two-level, flat, or flat-shaped (the shaped reward for random goals, with no manager)."""
    control: str = "feature"
    """feature or pixel."""
    beta: float = 0.75
    """The worker's reward is beta * extrinsic + (1 - beta) * eta * intrinsic."""
    eta: float = 0.05
    horizon: int = 100
    """The steps of an option."""
    threshold: float | None = None
    """End an option early, at a step in which its goal has this share of the change."""
    target_encoder: bool = False
    """Take the reward's features from a slowly refreshed copy of the encoder."""
    network: str = "quick"
    """paper, or quick: no background, a layer norm, a path round the LSTM, a head per goal."""
    width: int = 256
    manager_bptt: int = 20
    """As bptt, but in the manager's decisions."""
    manager_entropy_weight: float | None = None
    """By default, the worker's."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.choose("agent", ["two-level", "flat", "flat-shaped"])
        self.choose("control", ["feature", "pixel"])
        self.choose("network", ["paper", "quick"])
        checks.in_range(0, 1, beta=self.beta)
        checks.in_range(eta=self.eta)


def goal_rewards(config: Config, step: options.OptionStep) -> Array:
    if config.control == "feature":
        return rewards.feature_control(step.features, step.next_features, done=step.done)
    size = len(step.obs) // PATCHES_PER_SIDE
    return rewards.pixel_control(step.obs, step.next_obs, patch_size=size, done=step.done)


def make_agent(config: Config, env: Env) -> Agent:
    # The paper clips at 40 a loss that is summed over time; ours is a mean.
    learner = partial(config.make_learner, max_norm=40 / config.bptt)
    quick = config.network == "quick"
    head = partial(networks.lstm_policy, width=config.width, skip=quick, head_per_goal=quick)
    encoder = networks.conv_encoder((16, FEATURES), width=config.width, layer_norm=quick)
    encoder = networks.without_background(encoder) if quick else encoder
    if config.agent == "flat":
        policy = head(env.action_spec)
        return agents.flat(policy, learner(), encoder=encoder, unroll_length=config.bptt)

    def share(step: options.OptionStep) -> Array:
        return jnp.append(goal_rewards(config, step), 0.0)[step.goal]

    def worker_reward(step: options.OptionStep) -> Array:
        return rewards.mix(step.reward, config.eta * share(step), beta=config.beta)

    terminate = options.after(config.horizon)
    if config.threshold is not None:
        terminate = options.either(terminate, options.on_reward(config.threshold, share))

    # Pixel control has one more goal than patches, which pays nothing.
    num_goals = FEATURES if config.control == "feature" else PATCHES_PER_SIDE**2 + 1
    manager = partial(agents.level, terminate=terminate, worker_reward=worker_reward)
    own = learner(entropy_weight=config.manager_entropy_weight)
    worker = head(env.action_spec, num_goals=num_goals)
    return agents.hierarchy(
        manager(head(num_goals), own, unroll_length=config.manager_bptt)
        if config.agent == "two-level"
        else manager(options.random_manager(num_goals)),
        agents.level(worker, learner(), unroll_length=config.bptt),
        encoder=encoder,
        target_encoder=config.target_encoder,
    )


def main(config: Config) -> None:
    fresh, patches = config.make_fresh_env, PATCHES_PER_SIDE if config.control == "pixel" else None

    def make(config: Config) -> experiment.Setup:
        agent = make_agent(config, env)
        draw = experiment.goal_videos.film(fresh, agent.policy, patches_per_side=patches)
        paid = partial(goal_rewards, config)
        scores = experiment.control_scores(fresh, agent.policy, paid, compact=True)
        return experiment.Setup(agent, scores if config.evaluate else None, draw)

    with closing(config.make_env()) as env:
        experiment.run(config, env, make)


if __name__ == "__main__":
    experiment.command_line(main, Config, presets={"montezuma": MONTEZUMA})
