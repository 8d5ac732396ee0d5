"""The paper's β sweep and both flat baselines, on the key-and-door task.

Every arm has the same network, learner and settings. Finished methods are kept in --out, so the
command resumes, and several processes can each take some --methods.
"""

import dataclasses
import json
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import tyro
from matplotlib.figure import Figure

from examples import feature_control
from intrinsic_control import checks, envs, experiment
from intrinsic_control.types import Array

BETAS = (0.0, 0.25, 0.5, 0.75, 1.0)
METHODS: dict[str, tuple[dict[str, Any], tuple[float, ...]]] = {
    "feature": ({"control": "feature"}, BETAS),
    "pixel": ({"control": "pixel"}, BETAS),
    "flat": ({"agent": "flat"}, (1.0,)),
    "flat-shaped-feature": ({"agent": "flat-shaped", "control": "feature"}, (0.75,)),
    "flat-shaped-pixel": ({"agent": "flat-shaped", "control": "pixel"}, (0.75,)),
}
SHARED: dict[str, Any] = {"network": "quick", "width": 64, "horizon": 30, "learning_rate": 1e-3}
POINTS = 20


@dataclasses.dataclass(frozen=True)
class Settings:
    out: Path = Path("runs/key_door_sweep")
    methods: tuple[str, ...] = tuple(METHODS)
    steps: int = 800_000
    seeds: tuple[int, ...] = (0, 1, 2, 3, 4)


def train(method: str, settings: Settings) -> dict[str, Any]:
    """For each β and seed, the mean return of the last 100 episodes at POINTS moments."""
    choices, betas = METHODS[method]

    @jax.jit  # β is traced, so that one compilation serves the whole sweep.
    def one(beta: Any, seed: Array) -> Array:
        config = feature_control.Config(beta=beta, **SHARED, **choices)
        env = envs.key_door(num_envs=config.num_envs)
        trainer = experiment.trainer(env, feature_control.make_agent(config, env))
        init_key, train_key = jax.random.split(jax.random.key(seed))

        def stretch(state: experiment.TrainState, until: Any) -> tuple[Any, Array]:
            state = trainer.advance(train_key, state, until)
            recent, finished = state.episodes.recent, state.episodes.finished
            return state, recent.sum() / jnp.clip(finished, 1, recent.size)

        last = -(-settings.steps // trainer.steps_per_iteration)
        stops = np.linspace(0, last, POINTS + 1, dtype=np.int32)[1:]
        return jax.lax.scan(stretch, trainer.init(init_key), stops)[1]

    curves = np.array([[one(beta, seed) for seed in settings.seeds] for beta in betas], float)
    return {"steps": settings.steps, "seeds": settings.seeds, "returns": curves.round(2).tolist()}


def draw(results: dict[str, dict[str, Any]], path: Path) -> None:
    titles = {
        method: "Flat baselines (shaped: β = 0.75)"
        if "flat" in method
        else f"{method.title()} control"
        for method in results
    }
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    panels = figure.subplot_mosaic([[*dict.fromkeys(titles.values())]], sharey=True)
    for method, result in results.items():
        panel = panels[titles[method]]
        betas = METHODS[method][1]
        for beta, curves in zip(betas, np.array(result["returns"]), strict=True):
            x = np.arange(1, POINTS + 1) / POINTS * result["steps"] / 1e6
            label = f"β = {beta:g}" if len(betas) > 1 else method
            (line,) = panel.plot(x, curves.mean(0), label=label, linewidth=2)
            panel.plot(x, curves.T, color=line.get_color(), alpha=0.25, linewidth=0.6)
            print(f"{method:20} β {beta:<5g} mean {curves.mean():.2f}  last {curves[:, -1]}")
    for title, panel in panels.items():
        panel.set(title=title, xlabel="million steps")
        panel.legend(fontsize="small")
    figure.supylabel("return (1: key, 2: key and door)", fontsize="medium")
    figure.savefig(path, dpi=90)


def main(settings: Settings) -> None:
    settings.out.mkdir(parents=True, exist_ok=True)
    files = {method: settings.out / f"{method}.json" for method in METHODS}
    for asked in settings.methods:
        method = list(METHODS)[checks.choice("methods", asked, list(METHODS))]
        if not files[method].exists():
            files[method].write_text(json.dumps(train(method, settings)))
    results = {name: json.loads(file.read_text()) for name, file in files.items() if file.exists()}
    draw(results, settings.out / "key_door_sweep.png")


if __name__ == "__main__":
    main(tyro.cli(Settings))
