import dataclasses
import shutil
import sys
from pathlib import Path

import pytest

from intrinsic_control import experiment
from intrinsic_control._core.checks import UsageError

CONFIGS = experiment.TaskConfig, experiment.ControlConfig, experiment.PixelConfig
SOURCE = """
from intrinsic_control import envs

def make(*, num_envs, seed, radius=None):
    import dataclasses
    return dataclasses.replace(envs.key_door(num_envs=num_envs), success_radius=radius)
"""


@dataclasses.dataclass(frozen=True, kw_only=True)
class OwnConfig(experiment.RunConfig):
    """Of a script that calls `envs.make` itself."""

    env: str = "Chain"


@pytest.fixture(autouse=True)
def world(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("project"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("code").mkdir()
    Path("code/world.py").write_text(SOURCE)


@pytest.mark.parametrize("kind", CONFIGS)
def test_each_configuration_builds_from_a_file_in_any_working_directory(kind, monkeypatch):
    config = kind(env="code/world.py:make", env_options=("radius=0.5",), num_envs=3)
    monkeypatch.chdir("code")
    made = config.make_env(), config.make_env(4, 0), config.make_fresh_env(5)
    assert [(env.num_envs, env.success_radius) for env in made] == [(3, 0.5), (4, 0.5), (5, 0.5)]


@pytest.mark.parametrize("kind", [*CONFIGS, OwnConfig])
def test_a_stored_run_never_chooses_code(kind, parsed, tmp_path, monkeypatch):
    first = parsed("--env=code/world.py:make", "--seed=3", config=kind)
    for flags in ([], ["--evaluate"], ["--draw"], ["--steps=oops"]):
        with pytest.raises(SystemExit, match=r"world\.py:make.*name it again with --env"):
            parsed(*flags, config=kind)
    with pytest.raises(UsageError, match="name it again"):
        kind.stored(tmp_path)
    assert kind.stored(tmp_path, env="code/world.py:make") == first
    monkeypatch.chdir("code")
    assert parsed("--env", "world.py:make", "--evaluate", config=kind).seed == 3


def test_a_file_may_move_but_not_become_another(parsed):
    def given(name):
        return Path(parsed(f"--env={name}", config=experiment.TaskConfig).env).parent.name

    given("code/world.py:make")
    shutil.copytree("code", "copy")
    assert given("copy/world.py:make") == "copy"
    Path("copy/world.py").write_text(f"{SOURCE}# Another version.")
    for other in ("copy/world.py:make", "code/world.py:other", "code/other.py:make"):
        with pytest.raises(SystemExit, match="another configuration: env"):
            given(other)
    shutil.rmtree("code")
    assert given("copy/world.py:make") == "copy"


def test_a_script_may_name_its_own_file(parsed):
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Config(experiment.TaskConfig):
        env: str = "code/world.py:make"

    assert parsed("--seed=3", config=Config) == parsed(config=Config)


def test_atari_games_keep_their_name_and_take_their_preset():
    config = experiment.PixelConfig(env="pong-v5", env_options=("img_height=42",), num_envs=1)
    env = config.make_env()
    env.close()
    assert config.env == "pong-v5" and env.observation_spec.shape == (42, 84, 3)


def test_a_refused_name_is_reported_once(parsed, capsys):
    with pytest.raises(SystemExit):
        parsed("--env=world.py", config=experiment.TaskConfig)
    assert capsys.readouterr().err.count("name a function") == 1
