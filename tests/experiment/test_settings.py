import dataclasses
import enum
import math
import shutil
from pathlib import Path

import numpy as np
import pytest

from intrinsic_control import experiment
from intrinsic_control._core.checks import UsageError


def changed(base, namespace=None, **defaults):
    """A later version of a script's configuration."""
    fields = [(name, type(value), value) for name, value in defaults.items()]
    return dataclasses.make_dataclass(
        "Config", fields, bases=(base,), namespace=namespace, frozen=True, kw_only=True
    )


def test_a_run_goes_on_to_its_target_with_its_stored_settings(
    toy, whole, command, tmp_path, capsys
):
    paused = experiment.run(
        toy.Config(out=tmp_path),
        toy.make_env(),
        toy.make_agent(),
        evaluator=toy.evaluator,
        until=800,
    )
    assert paused.state.iteration == 100 and not paused.folder.summary()
    later = changed(toy.Config, step_size=0.5, steps=8, extra=3)
    assert command(config=later).metrics() == whole.folder.metrics()
    assert "stored settings: steps=2000, step_size=0.1." in capsys.readouterr().err
    assert paused.folder.description()["config"]["extra"] == 3
    with pytest.raises(SystemExit, match=r"step_size \(stored 0.1, given 0.5\)"):
        command("--step-size=0.5", config=later)
    assert command("--steps=2.4e3", config=later).summary()["env_steps"] == 2400


def test_a_preset_gives_way_to_the_run_that_began_from_it(toy, parsed):
    presets = {"big": "--step-size 3 --seed 4 --steps 99", "small": "--step-size 0.01"}
    first = parsed("--preset=big", "--seed=5", presets=presets)
    assert (first.step_size, first.seed, first.steps) == (3, 5, 99)
    presets["big"] = "--step-size 7"
    assert parsed("--preset=BIG", presets=presets) == parsed(presets=presets) == first
    with pytest.raises(SystemExit, match="step_size"):
        parsed("--preset=small", presets=presets)


def test_added_and_removed_settings(toy, parsed, whole, tmp_path):
    shutil.copy(whole.folder.path / "run.json", tmp_path)
    added = changed(changed(toy.Config, {"ADDED": {"decay": 1.0}}, decay=0.9), decay=0.8)
    assert parsed(config=added).decay == added.stored(tmp_path).decay == 1.0
    with pytest.raises(UsageError, match=r"decay \(stored 1.0, given 0.8\)"):
        toy.main(added(out=tmp_path))
    with pytest.raises(UsageError, match="decai, which is not a setting"):
        changed(toy.Config, {"ADDED": {"decai": 1.0}})()

    def without(**removed):
        return changed(experiment.RunConfig, {"REMOVED": removed}, spoil_at=-1, spoil_loss=True)

    assert parsed(config=without(step_size=0.1)).report_every == 400
    for config in (without(), without(step_size=0.2)):
        with pytest.raises(SystemExit, match=r"this script lacks: step_size=0\.1"):
            parsed(config=config)


class Colour(enum.Enum):
    RED = 1
    BLUE = 2


@dataclasses.dataclass(frozen=True)
class Inner:
    sizes: tuple[int, ...] = (1,)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Mixed(experiment.RunConfig):
    low: int = 0
    high: int | None = 1
    hidden: tuple[int, ...] = (4,)
    rate: float = 0.1
    data: Path = Path("a")
    colour: Colour = Colour.RED
    inner: Inner = dataclasses.field(default_factory=Inner)

    def __post_init__(self):
        super().__post_init__()
        if self.low > self.high:
            raise UsageError("low is above high")


def test_settings_of_any_type_come_back_as_they_were(parsed):
    flags = "--low 1_000 --high 2.5e5 --hidden 1e2 3 --rate inf --data b/c --colour BLUE"
    first = parsed(*flags.split(), "--inner.sizes", "2", "3", config=Mixed)
    assert (first.low, first.high, first.hidden, first.rate) == (1000, 250_000, (100, 3), math.inf)
    assert parsed(config=Mixed) == first
    assert parsed("--low=1000", config=Mixed) == first  # It would not fit the default of `high`.


def test_integers_may_be_written_as_floats_and_by_numpy(parsed, capsys):
    config = Mixed(
        steps=1e10, seed=np.int64(3), high=2.0, hidden=np.array([8.0, 4]), rate=np.float32(0.1)
    )
    found = [config.as_json()[name] for name in ("steps", "seed", "high", "hidden", "rate")]
    assert str(found) == "[10000000000, 3, 2, [8, 4], 0.1]"
    for bad in ({"steps": 1.5}, {"hidden": (math.inf,)}):
        with pytest.raises(UsageError, match=f"{next(iter(bad))} must be an integer"):
            Mixed(**bad)
    with pytest.raises(SystemExit):
        parsed("--steps=1.5", config=Mixed)
    assert "must be an integer" in capsys.readouterr().err
    assert parsed("--steps=9007199254740993").steps == 2**53 + 1


def test_numbers_that_format_1_stored_as_text_are_numbers(tmp_path):
    folder = experiment.RunFolder(tmp_path)
    folder.create({"seed": "3", "rate": "0.5", "hidden": ["8"]})
    assert Mixed.stored(tmp_path) == Mixed(out=tmp_path, seed=3, rate=0.5, hidden=(8,))
    Mixed.stored(tmp_path).check_against(folder)
