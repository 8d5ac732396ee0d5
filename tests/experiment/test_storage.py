import json
import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from intrinsic_control import experiment, trees
from intrinsic_control._core.checks import UsageError
from intrinsic_control.experiment.storage import checkpoints, files, hosts
from intrinsic_control.types import Discrete, Specs

FORMAT_1 = Path(__file__).with_name("format_1")


def new_folder(path):
    folder = experiment.RunFolder(path)
    with folder.claim({}, may_differ=set()):
        return folder


def cut_short(checkpoint):
    for file in checkpoint.glob("state/**/d/*"):
        file.write_bytes(file.read_bytes()[:-9])


@pytest.fixture
def finished(whole, tmp_path):
    return shutil.copytree(whole.folder.path, tmp_path / "finished")


@pytest.mark.parametrize("name", ["hidden=[64,64]/run", "a**b?", "é \\ %41 #\n\udcff.__lock"])
def test_any_leaf_is_read_back_from_any_path(tmp_path, name):
    state = {
        "empty": jnp.zeros((3, 0), jnp.uint8),
        "half": jnp.array([-0.726, 3], jnp.bfloat16),
        "keys": jax.random.split(jax.random.key(5), 3),
        "odd": {"a.b": jnp.int32(1), "a": {"b": jnp.int32(2)}, "../é": jnp.array([True])},
        "leafless": (None, (), {}, Specs.of(Discrete(3))),
    }
    folder = new_folder(tmp_path / name)
    folder.save(10**10, state, {"note": 1})
    found, notes = folder.restore(jax.eval_shape(lambda: state))
    assert notes == {"note": 1} and jax.tree.structure(found) == jax.tree.structure(state)
    for before, after in zip(jax.tree.leaves(state), jax.tree.leaves(found), strict=True):
        assert (before.dtype, before.shape) == (after.dtype, after.shape)
        assert (before == after).all()


def test_a_save_that_cannot_be_read_back_is_an_error(tmp_path, monkeypatch):
    folder, write = new_folder(tmp_path), checkpoints._write_arrays
    with pytest.raises(UsageError, match="both be stored as a/b"):
        folder.save(1, {"a/b": jnp.ones(1), "a": {"b": jnp.ones(1)}}, {})
    with pytest.raises(UsageError, match="cannot be"):
        folder.save(1, {"a": np.array([object()])}, {})
    monkeypatch.setattr(checkpoints, "_write_arrays", lambda *x: (write(*x), cut_short(x[0]))[0])
    with pytest.raises(UsageError, match="cannot be read back"):
        folder.save(1, {"a": jax.random.normal(jax.random.key(0), (9999,))}, {})
    assert not list(tmp_path.glob("checkpoints/*"))


def test_a_policy_takes_the_types_of_like(tmp_path):
    folder = new_folder(tmp_path)
    for stored in (jnp.float32, jnp.bfloat16):
        folder.save_policy({"w": jnp.array([-0.726], stored)})
        for wanted in (jnp.float32, jnp.bfloat16, jnp.float16):
            found = folder.policy({"w": jnp.zeros(1, wanted)})["w"]
            assert found.dtype == wanted and float(found[0]) == pytest.approx(-0.726, abs=0.002)
    np.savez(tmp_path / "policy.npz", params=np.array([1.5], jnp.bfloat16))  # As format 1 did.
    assert folder.policy(np.zeros(1, np.float16)) == 1.5
    with pytest.raises(UsageError, match=r"params has shape \(1,\)"):
        folder.policy(np.zeros(2))
    (tmp_path / "policy.npz").write_bytes((tmp_path / "policy.npz").read_bytes()[:50])
    with pytest.raises(UsageError, match="cannot be read"):
        folder.policy(np.zeros(1))


@pytest.mark.parametrize("out", ["gs://bucket/x", Path("s3://bucket/x")])
def test_a_url_is_no_folder(toy, out, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match="mount the bucket"):
        toy.train(out)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("gone", [(), ("summary.json", "policy.npz")])
def test_a_run_whose_checkpoints_are_gone_is_refused(toy, finished, gone):
    shutil.rmtree(finished / "checkpoints")
    for name in gone:
        (finished / name).unlink()
    before = toy.files(finished)
    with pytest.raises(UsageError, match="are gone"):
        toy.train(finished)
    assert toy.files(finished) == before


@pytest.mark.parametrize("version", [1, 2])
def test_a_run_killed_before_its_first_checkpoint_starts_again(toy, whole, tmp_path, version):
    description = {"format_version": version, "config": whole.folder.description()["config"]}
    (tmp_path / "run.json").write_text(json.dumps(description))
    (tmp_path / "metrics.jsonl").write_text('{"env_steps": 400}\n')
    (tmp_path / "checkpoints/400.orbax-checkpoint-tmp").mkdir(parents=True)
    run = toy.train(tmp_path)
    toy.assert_same_run(run, whole)
    assert run.folder._began_in() == 2
    assert (tmp_path / "metrics.earlier.jsonl").exists() == (version == 1)


def test_a_damaged_checkpoint_gives_way_to_the_one_before(toy, whole, tmp_path, capsys):
    toy.train(tmp_path, steps=800)
    toy.train(tmp_path, steps=1600)
    cut_short(tmp_path / "checkpoints/1600")
    before = toy.files(tmp_path)
    assert toy.train(tmp_path, evaluate=True).summary["env_steps"] == 800
    assert "1600 is damaged" in capsys.readouterr().err and toy.files(tmp_path) == before
    toy.assert_same_run(toy.train(tmp_path), whole)
    assert {x.name for x in tmp_path.glob("checkpoints/*")} == {"800", "1600.damaged", "2000"}
    (tmp_path / "checkpoints/800/notes/metadata").write_text("{")
    cut_short(tmp_path / "checkpoints/2000")
    with pytest.raises(UsageError, match=r"^no checkpoint in [^\n]* can be read"):
        toy.train(tmp_path)


def test_an_editor_cannot_spoil_a_run_and_damage_is_named(toy, whole, finished):
    for name in ("metrics.jsonl", "run.json", "summary.json"):
        text = (finished / name).read_text().strip().replace("\n", "\r\n \r\n")
        (finished / name).write_bytes(text.encode("utf-8-sig"))
    assert experiment.RunFolder(finished).summary() == whole.summary
    assert toy.train(finished, steps=2400).folder.metrics()[:-1] == whole.folder.metrics()
    for name, text, message in [
        ("summary.json", "", r"summary\.json cannot be read"),
        ("metrics.jsonl", '{"env_steps": 1}\n[]\n', r"line 2 of .*metrics\.jsonl"),
        ("run.json", "[]", r"no readable run\.json"),
    ]:
        good = (finished / name).read_bytes()
        (finished / name).write_text(text)
        with pytest.raises(UsageError, match=message):
            toy.train(finished, steps=2800)
        (finished / name).write_bytes(good)


@pytest.mark.parametrize("writes", range(3))
def test_a_kill_while_a_sweep_changes_format_leaves_it_readable(tmp_path, monkeypatch, writes):
    shutil.unpack_archive(FORMAT_1.parents[1] / "releases/format_1/flat_sweep.tar.xz", tmp_path)
    folder, write, left = experiment.RunFolder(tmp_path), files.write_json, iter(range(writes))
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(files, "write_json", lambda *x: (next(left), write(*x)))
        folder.upgrade()
    assert [run._began_in() for run in (folder, *folder.runs())] == [1, 1, 1]
    folder.upgrade()
    for run in (folder, *folder.runs()):
        assert (run.description()["format_version"], run.description()["began_in"]) == (2, 1)


def test_format_1_is_read_where_a_pattern_in_its_path_left_it_unmerged(tmp_path):
    unmerged = shutil.copytree(FORMAT_1 / "checkpoints/256", tmp_path / "[a]")
    (unmerged / "state/manifest.ocdbt").unlink()
    assert checkpoints.read(unmerged, None)[0]["iteration"] == 4


def test_some_runs_of_a_sweep_are_read_without_the_others(tmp_path):
    checkpoints.save(tmp_path, 1, {"a": jnp.arange(8).reshape(4, 2)}, {}, verify=False)
    for rows, firsts in [([2], [4]), ([0, 2], [0, 4]), ([2, 3, 4, 5], [4, 6, 6, 6])]:
        assert checkpoints.read(tmp_path / "1", rows)[0]["a"][:, 0].tolist() == firsts


def test_hosts_compare_numbers_beyond_32_bits(monkeypatch):
    other = np.array(np.divmod([2**31, -1, 7], 2**31), np.int32)
    monkeypatch.setattr(jax, "process_count", lambda: 2)
    monkeypatch.setattr(
        hosts.multihost_utils, "process_allgather", lambda own: np.stack([jnp.asarray(own), other])
    )
    assert hosts.highest([2**31 - 1, -2, 10**10]).tolist() == [2**31, -1, 10**10]


def test_a_run_goes_on_in_64_bit_mode_and_back(toy, finished):
    with jax.enable_x64():
        wide = toy.train(finished, steps=2400)
    assert trees.named(wide.state)["params"].dtype == np.float64
    narrow = toy.train(finished, steps=2800)
    assert narrow.state.params.dtype == np.float32 and len(narrow.folder.metrics()) == 7
