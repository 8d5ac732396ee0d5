import json
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import orbax.checkpoint as ocp
import pytest
from PIL import Image

from intrinsic_control import experiment, subgoals

EXAMPLE = Path(__file__).parents[2] / "examples" / "control_what_you_can.py"


@pytest.fixture
def script(tmp_path, monkeypatch):
    """The command for a copy of the example, away from the repository."""
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path / "compiled"))
    monkeypatch.chdir(tmp_path)
    return [sys.executable, shutil.copy(EXAMPLE, tmp_path)]


def checkpoint(folder):
    with ocp.CheckpointManager(Path(folder, "checkpoints").resolve()) as manager:
        request = ocp.args.Composite(state=ocp.args.StandardRestore())
        return manager.restore(manager.latest_step(), args=request)["state"]


def test_it_learns_the_shuffled_arena_and_survives_a_kill(script):
    settings = "--env Arena --shuffle-seed 7 --seed 7 --evaluation-episodes 40 --steps 448000"
    command = [*script, *settings.split(), "--report-every=64000"]
    subprocess.run([*command, "--out=whole"], check=True)
    whole = experiment.RunFolder("whole")
    summary = whole.summary()
    assert summary["competence"] > 0.6 and summary["success"]["heavy"] > 0.7
    assert summary["plans"]["heavy"] == ["locomotion", "tool", "heavy"]
    assert summary["selection"]["random"] < 0.2
    assert sum(summary["practice_steps"].values()) == summary["env_steps"] == 448_000
    pictures = {file.stem for file in whole.path.glob("*.png")}
    assert pictures == {"competence", "practice", "planner", "surprise", "relations"}
    with Image.open(whole.path / "plan.gif") as animation:
        assert animation.n_frames > 20

    broken = [*command, "--out=broken", "--checkpoint-seconds=1"]
    with subprocess.Popen(broken, stdout=subprocess.PIPE, text=True) as process:
        assert any("256,000/" in line for line in process.stdout)
        process.kill()
    resumed = subprocess.check_output([*broken[:-1]], text=True)
    assert "from step 0 " not in resumed
    assert experiment.RunFolder("broken").metrics() == whole.metrics()
    jax.tree.map(np.testing.assert_array_equal, checkpoint("broken"), checkpoint("whole"))

    evaluated = json.loads(subprocess.check_output([*script, "--out=whole", "--evaluate"]))
    assert evaluated["success"] == summary["success"]


def test_the_switches_replace_their_parts(script):
    switches = "--oracle --no-surprise --uniform-selector --random-subgoals"
    flags = f"{switches} --steps 640 --evaluation-episodes 1 --out run".split()
    subprocess.run([*script, *flags], check=True)
    folder = experiment.RunFolder("run")
    assert folder.summary()["plans"]["heavy"] == ["locomotion", "tool", "heavy"]
    assert set(folder.summary()["selection"].values()) == {0.2}
    assert "forward_model/loss" not in folder.metrics()[0]
    assert {file.stem for file in folder.path.glob("*.png")} == {
        "competence",
        "practice",
        "planner",
    }


@pytest.mark.parametrize("oracle", [False, True])
def test_the_same_parts_fit_the_shuffled_robot(example, oracle):
    names = example("control_what_you_can")
    recipe = names["RECIPES"]["hook"]
    env = recipe["env"](shuffle_seed=3)
    parts = names["make_parts"](env, names["Config"](env="Hook", oracle=oracle))
    trainer = experiment.trainer(env, parts.agent(env, **recipe["agent"]))
    assert "sac/critic_loss" in jax.eval_shape(trainer.init, jax.random.key(0)).metric_sums
    if oracle:
        obs = env.reset(jax.random.key(0))[1].obs["observation"][0]
        hook, box = map(parts.space.index, ("hook", "box"))
        goal = parts.generator.propose(None, (), subgoals.Request(obs, hook, box, None))
        gap = parts.space.achieved(obs)[hook] - goal
        assert 0 <= gap[0] <= 0.185 and abs(gap[1]) <= 0.1  # Where the crosspiece meets the box.


@pytest.mark.parametrize(
    ("flags", "message"),
    [("--env moon", "env is 'moon'"), ("--evaluation-episodes 0", "evaluation_episodes must")],
)
def test_bad_settings_are_refused_before_anything_is_written(script, flags, message):
    result = subprocess.run([*script, "--out=run", *flags.split()], capture_output=True, text=True)
    assert result.returncode and message in result.stderr and "Traceback" not in result.stderr
    assert not Path("run").exists()
