"""Which option ran where, and for how long."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from intrinsic_control._core import checks
from intrinsic_control.experiment.analysis import palette
from intrinsic_control.experiment.storage.run import Run
from intrinsic_control.experiment.training import compilation, rollout
from intrinsic_control.experiment.training.evaluation import Evaluator
from intrinsic_control.experiment.training.trainer import TrainState
from intrinsic_control.options import Hierarchy
from intrinsic_control.types import Array, Env

if TYPE_CHECKING:  # It stays in quotes below, as `inspect.signature` would evaluate it.
    from intrinsic_control.experiment.analysis.figures import Figure


class OptionUse(NamedTuple):
    """Steps of a hierarchy with discrete goals, as [T, B, ...]."""

    option: Array
    began: Array
    """Whether the manager decided at this step. It may have chosen the same option again."""
    position: Array | None
    """(row, column) after the step, if the environment's `info` has "position"."""

    def durations(self) -> tuple[np.ndarray, np.ndarray]:
        """The option and the length of each use that began and ended within these steps."""
        envs, times = np.nonzero(np.asarray(self.began).T)
        whole = envs[1:] == envs[:-1]
        return np.asarray(self.option)[times, envs][:-1][whole], np.diff(times)[whole]


def measure_options(
    key: Array, env: Env, policy: Hierarchy, state: TrainState, *, steps: int, go_on: bool = False
) -> OptionUse:
    """Plays `steps` steps in every environment, from a reset.

    With `go_on` they follow the last steps of training instead, which suits a task that has
    changed since its start. `env` must then be the pure-JAX environment that was trained on.
    """
    if go_on:
        played = rollout.unroll(key, env, policy, state.params, state.actor, length=steps)[1]
    else:
        played = rollout.play(key, env, policy, state.params, steps=steps)
    if not isinstance(played.extras.goal, jax.Array) or played.extras.goal.ndim != 2:
        raise checks.UsageError("policy must have discrete goals")
    return OptionUse(played.extras.goal, played.extras.decided, played.info.get("position"))


def option_scores(
    env: Env, policy: Hierarchy, *, steps: int = 500, go_on: bool = False
) -> Evaluator:
    """Adds to the summary "option_length", the mean steps between decisions; "option_shares", of
    the steps; and "options_used", the exponential of those shares' entropy."""
    measure = compilation.jit(
        lambda key, state: measure_options(key, env, policy, state, steps=steps, go_on=go_on)
    )

    def scores(key: Array, state: TrainState, *, final: bool) -> dict[str, Any]:
        if not final:
            return {}
        use = jax.device_get(measure(key, state))
        shares = np.bincount(use.option.ravel()) / use.option.size
        return {
            "option_length": float(1 / use.began.mean()),
            "options_used": float(np.prod(shares**-shares)),
            "option_shares": shares.round(4).tolist(),
        }

    return scores


def option_pictures(
    env: Env, policy: Hierarchy, *, names: Sequence[str] = (), steps: int = 500, go_on: bool = False
) -> Callable[[Run], None]:
    """A `draw` that saves `options.png`, from `measure_options`."""

    def draw(run: Run) -> None:
        measure = compilation.jit(
            partial(measure_options, jax.random.key(0), env, policy, steps=steps, go_on=go_on)
        )
        run.save_figure("options", plot_options(measure(run.state), names))

    return draw


def plot_options(use: OptionUse, names: Sequence[str] = ()) -> "Figure":  # noqa: UP037
    """The options in time, their lengths, and the commonest at each position if that is known."""
    from matplotlib import colors  # Slow to import.

    from intrinsic_control.experiment.analysis.figures import Figure

    use = jax.device_get(use)
    count = max(len(names), int(use.option.max()) + 1)
    paints = [*map(palette.colour, range(count))]
    painted: dict[str, Any] = {
        "cmap": colors.ListedColormap(paints),
        "vmin": -0.5,
        "vmax": count - 0.5,
    }
    picture = Figure(figsize=(11, max(3.2, 1 + 0.19 * count)), layout="constrained")
    ratios = [2, 1] if use.position is None else [2, 1, 1]
    time, lengths, *where = picture.subplots(1, len(ratios), width_ratios=ratios)

    shown = np.s_[:100, :12]
    image = time.imshow(use.option[shown].T, aspect="auto", interpolation="nearest", **painted)
    steps, envs = np.nonzero(use.began[shown])
    time.vlines(steps - 0.5, envs - 0.5, envs + 0.5, color="white", linewidth=1)
    time.set(title="Which option ran (white: a decision)", xlabel="step", ylabel="environment")

    options, durations = use.durations()
    lengths.boxplot(
        [durations[options == n] for n in range(count)], orientation="horizontal", showfliers=False
    )
    labels = [names[n] if n < len(names) else str(n) for n in range(count)]
    lengths.set_yticks(range(1, count + 1), [""] * count)
    # Beside the rows of the lengths, the colour bar labels them too.
    bar = picture.colorbar(image, ax=lengths, location="left", aspect=14, pad=0.0)
    bar.set_ticks(range(count), labels=labels, parse_math=False, size=9)
    lengths.set(title="For how long", xlabel="steps")

    for axes in where:
        rows, columns = np.asarray(use.position).round().astype(int).reshape(-1, 2).T
        rows, columns = rows - rows.min(), columns - columns.min()
        visits = np.zeros((rows.max() + 1, columns.max() + 1, count))
        np.add.at(visits, (rows, columns, use.option.ravel()), 1)
        axes.imshow(np.where(visits.any(2), visits.argmax(2), np.nan), **painted)
        axes.set(title="Where (the commonest)", xticks=[], yticks=[])
    return picture
