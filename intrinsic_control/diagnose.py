"""The command `python -m intrinsic_control.diagnose ENV`."""

import sys
from contextlib import closing
from pathlib import Path

import jax
import tyro

from intrinsic_control import envs, experiment
from intrinsic_control._core import checks


def main(
    env: str,
    /,
    bonuses: tuple[str, ...] = ("rnd", "noveld", "e3b", "re3"),
    out: Path = Path("diagnosis.png"),
    num_envs: int = 32,
    steps: int = 512,
    seed: int = 0,
) -> None:
    """Finds from random play whether bonuses tell new states from seen ones, fade with visits, and
    are caught by noise. No policy is trained.

    Args:
        env: a name, or FILE.py:FUNCTION.
        out: the figure, which must not exist.
        steps: in each environment.
    """
    try:
        out = out if out.suffix else out.with_suffix(".png")
        checks.choice("the ending of --out", out.suffix[1:], ["png", "pdf", "svg"])
        if out.exists():
            raise checks.UsageError(f"{out} exists; remove it, or give another --out")
        with closing(envs.make(env, num_envs=num_envs, seed=seed)) as made:
            named = {name: name for name in bonuses}
            found = experiment.diagnose_bonuses(jax.random.key(seed), made, named, steps=steps)
        print(f"{'':14} new above seen   last visit, across and within episodes   with noise")
        for name, x in found.items():
            fading = f"{x.across_episodes[-1]:31.2f} {x.within_episode[-1]:8.2f}"
            print(f"{name:14} {x.novelty:14.2f} {fading} {x.noise:12.2f}")
        out.parent.mkdir(parents=True, exist_ok=True)
        experiment.plot_diagnoses(found).savefig(out, dpi=110)
    except (checks.UsageError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    tyro.cli(main)
