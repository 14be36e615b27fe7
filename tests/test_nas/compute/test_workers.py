import json
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import optuna
import pandas as pd
import psutil
import pytest
import torch

from experiments.training.trainer import Trainer
from nas.study.database import database_at
from tests import tiny
from tests.processes import finish, start, until, workers_of

PASSWORD = "s3cret/w@rd"
QUICK = "--epochs", 5, "--set", "search.folds=2"


@pytest.fixture
def words(tiny_manifest, tiny_text, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PGPASSWORD", "")  # so that it is restored
    return "search", "--space", "fusion", "--data", tiny_manifest, "--modalities", "text", "--text-model", tiny_text


@pytest.fixture(scope="module")
def postgres():
    """A server of the tests' own, on loopback. Yields its URL."""
    programs = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), *filter(None, [shutil.which("initdb")])]
    if not programs:
        assert not os.environ.get("REQUIRE_POSTGRESQL")
        pytest.skip("needs PostgreSQL")
    tools, user = Path(programs[0]).parent, "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)

        def run(tool, *more):
            subprocess.run([tools / tool, "-D", "data", *more], cwd=folder, user=user, check=True, capture_output=True)

        run("initdb", "-U", "nas", "--pwfile", "password", "-A", "scram-sha-256", "-E", "UTF8", "--no-sync")
        run("pg_ctl", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {folder} -c fsync=off", "start")
        yield f"postgresql://nas:{PASSWORD}@127.0.0.1:{port}/postgres"
        run("pg_ctl", "-m", "immediate", "stop")


def states(folder):
    table = pd.read_csv(Path(folder, "trials.csv"))
    assert table["number"].tolist() == list(range(len(table))) and not list(Path(folder).rglob("checkpoints"))
    return table["state"].tolist()


def begun(folder):
    return len(list(Path(folder).glob("trials/*")))


def test_workers_share_one_budget_outlive_a_kill_and_die_with_their_command(words):
    words = *words, *QUICK, "--trials", 30, "--out", "run"
    process = start(*words, "--workers", 2)
    until(lambda: begun("run") >= 3)
    workers_of(process)[0].kill()
    until(lambda: "was killed" in Path("log").read_text())
    workers = until(lambda: len(found := workers_of(process)) == 2 and found)
    process.kill()
    until(lambda: not any(w.is_running() and w.status() != psutil.STATUS_ZOMBIE for w in workers))
    finish(start(*words))
    assert len(states("run")) == 30 and "FAIL" not in states("run")
    assert Path("run/genotype.json").exists()


def test_optuna_dashboard_opens_a_study(command, words, no_plots):
    from optuna_dashboard import wsgi

    command(*words, "--trials", 2, "--epochs", 1, "--out", "run")
    storage = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend("run/study.journal"))
    request = {"REQUEST_METHOD": "GET", "PATH_INFO": "/api/studies/0", "wsgi.errors": None}
    shown = json.loads(b"".join(wsgi(storage)(request, lambda *_: None)))
    assert [trial["values"][0] for trial in shown["trials"]] == pytest.approx(
        pd.read_csv("run/trials.csv")["valid_loss"]
    )


def test_workers_retrain_and_evaluate_as_one_process_does(command, words, no_plots):
    command(*words, "--trials", 1, "--epochs", 2)
    evaluate = "evaluate", *words[1:], "--trials", 1, "--epochs", 2, "--folds", 2, "--repeats", 1
    for job, how in ((("retrain", "genotype.json"), ()), (evaluate, ("--slurm", "--slurm-option", "executor=local"))):
        command(*job, "--out", f"{job[0]}-alone")
        command(*job, "--out", job[0], "--workers", 2, *how)
        pd.testing.assert_frame_equal(
            *(pd.read_csv(f"{job[0]}{end}/predictions.csv") for end in ("", "-alone")), atol=1e-5
        )
    assert not list(Path().rglob("*.pkl"))


def test_a_pre_empted_job_is_queued_again_and_resumes(words):
    process = start(*words, *QUICK, "--trials", 20, "--slurm", "--slurm-option", "executor=local", "--out", "run")
    until(lambda: begun("run") >= 2)
    job = int(re.search(r"Submitted job (\d+)", Path("log").read_text())[1])
    psutil.Process(job).children()[0].send_signal(signal.SIGUSR2)
    finish(process)
    assert "Requeued" in "".join(log.read_text() for log in Path("run/slurm").glob("*log*"))
    assert len(states("run")) == 20 and "FAIL" not in states("run")


def test_a_trial_out_of_memory_is_recorded_and_only_all_failing_is_an_error(command, words, no_plots, monkeypatch):
    fit, greedy, words = Trainer.fit, {"cls"}, [*words, "--set", "learner=gradient"]

    def fit_or_not(trainer, *arguments):
        if trainer.model.branches["text"].branch.pooling in greedy:
            torch.empty(2**60, dtype=torch.int8)
        return fit(trainer, *arguments)

    monkeypatch.setattr(Trainer, "fit", fit_or_not)
    command(*words, "--trials", 6, "--epochs", 1, "--out", "some")
    assert {"FAIL", "COMPLETE"} <= set(states("some"))
    greedy.add("mean")
    assert "out of memory" in command(*words, "--trials", 2, "--out", "all", status=2).err


def test_a_trial_that_keeps_killing_its_worker_fails_and_the_study_goes_on(words):
    Path("plugin.py").write_text(
        "import os\nfrom nas import api\napi.add_fusion_operator('fatal', lambda *sizes: os.kill(os.getpid(), 9))\n"
    )
    Path("space.toml").write_text("[space]\n'fusion.operator' = ['gmu', 'fatal']")
    fixed = tiny.CELLS | {
        "speech.depth": 1,
        "search.strategy": "draw",
        "training.rate": 0.01,
        "training.weight_decay": 0,
    }
    plain = "--data", words[4], "--text-model", words[-1], "--config", "space.toml", "--sampler", "grid"
    more = *tiny.sets(fixed | {"fusion.width": 16, "speech.channels": 2}), "--trials", 2, "--epochs", 1, "--workers", 1
    finish(start("--plugin", "plugin.py", "search", *plain, *more, "--out", "run"))
    assert states("run") == ["COMPLETE", "FAIL"] and "lack of memory" in Path("log").read_text()


def test_machines_share_a_study_on_postgresql_and_retry_a_killed_ones_trial(words, postgres):
    words = *words, *QUICK, "--trials", 15, "--storage", postgres
    doomed, first, second = (start(*words, "--out", out) for out in ("far", "near", "near"))
    until(lambda: begun("far") >= 2 and list(Path("far").glob("trials/*/checkpoints")))
    doomed.kill()
    storage = optuna.storages.RDBStorage(database_at(postgres).url)
    study = optuna.load_study(study_name=None, storage=storage)
    until(lambda: sum(trial.state.is_finished() for trial in study.trials) >= 14)
    with storage.engine.begin() as connection:  # in place of waiting
        connection.exec_driver_sql("UPDATE trial_heartbeats SET heartbeat = heartbeat - interval '1 minute'")
    finish(first)
    finish(second)
    assert len(states("near")) == len(study.trials) == 15 and "FAIL" not in states("near")
    finish(start(*words, "--out", "far"))
    assert Path("far/genotype.json").read_bytes() == Path("near/genotype.json").read_bytes()
    assert not any(b"s3cret" in file.read_bytes() for file in Path().rglob("*") if file.is_file())


def test_a_wrong_password_is_an_error_that_does_not_show_it(command, words, postgres):
    error = command(*words, "--storage", postgres.replace("w@rd", "other"), status=2).err
    assert "authentication failed" in error and "s3cret" not in error and not Path("runs").exists()


@pytest.mark.parametrize(
    "url",
    [
        "postgres://me:p%40%2F+@db:5/nas",
        "postgresql+psycopg2://me:p@/+@db:5/nas",
        "postgresql://me@db:5/nas?password=p@/+",
    ],
)
def test_the_password_leaves_the_url(words, url):
    assert str(database_at(url)) == "postgresql://me@db:5/nas" and os.environ["PGPASSWORD"] == "p@/+"
