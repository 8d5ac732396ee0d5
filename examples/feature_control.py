"""Feature control and pixel control as intrinsic motivation (Dilokthanakul et al., 2017): a
manager names a feature or a patch of the screen, and a worker is paid for changing it."""

import math
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import jax.numpy as jnp
import optax

from intrinsic_control import agents, checks, experiment, learners, networks, options, rewards
from intrinsic_control.types import Agent, Array, Env

FEATURES, PATCHES_PER_SIDE = 32, 6
MONTEZUMA = """--control pixel --eta 0.5 --learner ppo --num-envs 128 --manager-bptt 2
    --gae-lambda 0.9 --entropy-weight 0.0015 --manager-entropy-weight 0.01 --learning-rate 5e-4
    --cool-after 5000000 --steps 6500000 --report-every 100000 --discount 0.98"""


@dataclass(frozen=True, kw_only=True)
class Config(experiment.PixelConfig):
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
    learner: str = "a2c"
    """a2c or ppo."""
    bptt: int = 20
    """The steps between updates, through which gradients flow."""
    manager_bptt: int = 20
    """The same for the manager, in decisions."""
    learning_rate: float = 7e-4
    """The paper's is 1e-4, for runs of 100 million steps."""
    cool_after: int | None = None
    """The step from which the learning rate is a tenth."""
    discount: float = 0.99
    gae_lambda: float = 0.95
    entropy_weight: float = 0.01
    manager_entropy_weight: float | None = None
    """By default, the worker's."""
    epochs: int = 4
    """Of PPO."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.choose("agent", ["two-level", "flat", "flat-shaped"])
        self.choose("control", ["feature", "pixel"])
        self.choose("network", ["paper", "quick"])
        self.choose("learner", ["a2c", "ppo"])
        checks.count(bptt=self.bptt, cool_after=1 if self.cool_after is None else self.cool_after)
        checks.in_range(0, 1, beta=self.beta)
        checks.in_range(eta=self.eta)
        checks.positive(learning_rate=self.learning_rate)


def goal_rewards(config: Config, step: options.OptionStep) -> Array:
    if config.control == "feature":
        return rewards.feature_control(step.features, step.next_features, done=step.done)
    size = len(step.obs) // PATCHES_PER_SIDE
    return rewards.pixel_control(step.obs, step.next_obs, patch_size=size, done=step.done)


def make_agent(config: Config, env: Env, cooling: float = 1.0) -> Agent:
    adam = optax.adam(cooling * config.learning_rate, eps=1e-5 if config.learner == "ppo" else 1e-8)
    ppo = partial(learners.ppo, epochs=config.epochs, minibatches=math.gcd(4, env.num_envs))
    learner = partial(
        learners.a2c if config.learner == "a2c" else ppo,
        # The paper clips at 40 a loss that is summed over time; ours is a mean.
        optax.chain(optax.clip_by_global_norm(40 / config.bptt), adam),
        discount=config.discount,
        gae_lambda=config.gae_lambda,
        entropy_weight=config.entropy_weight,
        standardize_advantages=False,  # It would blow up the noise before the first rewards.
    )
    quick = config.network == "quick"
    head = partial(networks.lstm_policy, width=config.width, skip=quick, head_per_goal=quick)
    encoder = networks.conv_encoder((16, FEATURES), width=config.width, layer_norm=quick)
    encoder = networks.without_background(encoder) if quick else encoder
    if config.agent == "flat":
        return agents.flat(
            head(env.action_spec), learner(), encoder=encoder, unroll_length=config.bptt
        )

    def share(step: options.OptionStep) -> Array:
        return jnp.append(goal_rewards(config, step), 0.0)[step.goal]

    def worker_reward(step: options.OptionStep) -> Array:
        return rewards.mix(step.reward, config.eta * share(step), beta=config.beta)

    terminate = options.after(config.horizon)
    if config.threshold is not None:
        terminate = options.either(terminate, options.on_reward(config.threshold, share))

    # Pixel control has one more goal than patches, which pays nothing.
    num_goals = FEATURES if config.control == "feature" else PATCHES_PER_SIDE**2 + 1
    managed = config.agent == "two-level"
    policy = options.call_and_return(
        encoder=encoder,
        target_encoder=config.target_encoder,
        manager=head(num_goals) if managed else options.random_manager(num_goals),
        worker=head(env.action_spec, num_goals=num_goals),
        worker_reward=worker_reward,
        terminate=terminate,
    )
    own = config.manager_entropy_weight if managed else None
    entropy = config.entropy_weight if own is None else own
    return agents.two_level(
        policy,
        worker_learner=learner(),
        manager_learner=learner(entropy_weight=entropy) if managed else None,
        unroll_length=config.bptt,
        manager_unroll_length=config.manager_bptt,
    )


def main(config: Config) -> None:
    fresh, patches = config.make_fresh_env, PATCHES_PER_SIDE if config.control == "pixel" else None

    def make(config: Config, cooling: float = 1.0) -> experiment.Setup:
        agent = make_agent(config, env, cooling)
        draw = experiment.goal_videos.film(fresh, agent.policy, patches_per_side=patches)
        scores = experiment.control_scores(fresh, agent.policy, partial(goal_rewards, config))
        return experiment.Setup(agent, scores if config.evaluate else None, draw)

    with closing(config.make_env()) as env:
        experiment.run(config, env, make, until=config.cool_after)
        if (config.cool_after or math.inf) < config.steps and not (config.evaluate or config.draw):
            experiment.run(config, env, partial(make, cooling=0.1))


if __name__ == "__main__":
    experiment.command_line(main, Config, presets={"montezuma": MONTEZUMA})
