import json

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from intrinsic_control import experiment, report


def store(path, scores, **config):
    folder = experiment.RunFolder(path)
    with folder.claim(config, may_differ=set()):
        for step, score in enumerate(scores, 1):
            folder.append_metrics({"env_steps": step, "episode_return": score, "by": {"a": 1}})
    return path


@pytest.mark.parametrize("count", [1, 3, 5, 32])
def test_the_statistics_match_scipys(count):
    scores = np.random.default_rng(count).normal(size=count)
    assert experiment.interquartile_mean(scores) == pytest.approx(
        scipy.stats.trim_mean(scores, 0.25)
    )
    if count > 5:
        oracle = scipy.stats.bootstrap(
            (scores,),
            lambda x, axis: scipy.stats.trim_mean(x, 0.25, axis),
            method="percentile",
            rng=0,
        )
        assert experiment.bootstrap_interval(scores) == pytest.approx(
            oracle.confidence_interval, abs=0.05
        )


def test_the_report_groups_by_settings_and_pandas_reads_it(tmp_path, capsys):
    scores = {0: [None, 0.0], 1: [1.0, 2.0], 2: [3.0, 4.0], 3: [5.0, 100.0]}
    folders = [store(tmp_path / f"a{n}", scores[n], seed=n, rate=0.1, steps=n) for n in scores]
    folders.append(store(tmp_path / "b", [7.0], seed=0, rate=0.2))
    report.main((*folders, folders[0]), out=tmp_path / "both")
    table = pd.read_csv(tmp_path / "both.csv")
    assert table[["group", "env_steps", "iqm", "runs"]].values.tolist() == [
        ["rate=0.1", 1, 3.0, 3],
        ["rate=0.1", 2, 3.0, 4],
        ["rate=0.2", 1, 7.0, 1],
    ]
    assert (table.low <= table.iqm).all() and table.high[1] > 3
    assert "rate=0.2: 7 [7, 7] over 1 runs" in capsys.readouterr().out
    with pytest.raises(SystemExit, match=r"both\.csv exists"):
        report.main(tuple(folders), out=tmp_path / "both")
    with pytest.raises(SystemExit, match="it has by/a"):
        report.main(tuple(folders), metric="by", out=tmp_path / "other")
    with pytest.raises(ValueError, match="same settings and seed"):
        experiment.learning_curves([*folders, store(tmp_path / "c", [1.0], seed=0, rate=0.2)])


def test_names_stay_text(tmp_path):
    folder = store(tmp_path / "run", [1.0], seed=0)
    points = experiment.learning_curves({"=cmd(), $\\oops$": [folder], "_hidden": folder})
    experiment.save_curves(points, tmp_path / "curves")
    assert list(pd.read_csv(tmp_path / "curves.csv").group) == ["'=cmd(), $\\oops$", "_hidden"]
    assert len(experiment.plot_curves(points).axes[0].get_legend().get_texts()) == 2


def test_tensorboard_shows_each_row_once_also_after_a_resume(toy, tmp_path):
    toy.train(tmp_path, steps=400)
    toy.train(tmp_path, steps=800, tensorboard=True)
    with (tmp_path / "metrics.jsonl").open("a") as file:
        file.write(json.dumps({"env_steps": 1200}) + "\n")
    rows = toy.train(tmp_path, tensorboard=True).folder.metrics()
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("walker/loss")
    assert [event.step for event in events] == [row["env_steps"] for row in rows]
    assert [event.value for event in events] == pytest.approx([row["walker/loss"] for row in rows])


def test_a_finished_run_can_be_copied_to_tensorboard(toy, tmp_path):
    toy.train(tmp_path, steps=800)
    toy.train(tmp_path, lambda *_: pytest.fail("no row is new"), steps=800, tensorboard=True)
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("walker/loss")
    assert [event.step for event in events] == [400, 800]


def test_groups_of_different_scripts_are_named_by_their_folders(tmp_path):
    folders = [store(tmp_path / name / "runs/x", [1.0], seed=0, **{name: 1}) for name in "ab"]
    assert [point.group for point in experiment.learning_curves(folders)] == [
        "a/runs/x",
        "b/runs/x",
    ]


@pytest.mark.parametrize(
    ("out", "table", "figure", "start"),
    [
        ("fig.PDF", "fig.csv", "fig.PDF", b"%PDF"),
        ("fig.svg", "fig.csv", "fig.svg", b"<?xml"),
        ("fig.Csv", "fig.Csv", "fig.png", b"\x89PNG"),
        ("rate=0.1", "rate=0.1.csv", "rate=0.1.png", b"\x89PNG"),
    ],
)
def test_the_report_writes_the_file_that_is_named(tmp_path, out, table, figure, start):
    report.main((store(tmp_path / "run", [1.0], seed=0),), out=tmp_path / "new" / out)
    assert {file.name for file in (tmp_path / "new").iterdir()} == {table, figure}
    assert (tmp_path / "new" / figure).read_bytes().startswith(start)
