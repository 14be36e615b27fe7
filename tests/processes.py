"""Commands in processes of their own, forked from one that has the libraries loaded, so that they start at once."""

import multiprocessing
import os
import time

import psutil

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(
    [
        "nas.study.winner",
        "nas.cli.app",
        "nas.reporting.plots",
        "torch._dynamo",
        "experiments.evaluation.controls",
        "experiments.evaluation.summary",
        "transformers.models.bert.modeling_bert",
        "transformers.models.hubert.modeling_hubert",
        "transformers.models.auto.tokenization_auto",
    ]
)


def _command(words, folder, environment, most_bytes):
    import resource

    import torch

    import nas.reporting.plots
    from experiments.training import trainer
    from nas.cli.app import main

    os.chdir(folder)
    os.environ.update(environment)
    torch.set_num_threads(1)
    for stream in (1, 2):
        os.dup2(os.open(os.devnull if most_bytes else "log", os.O_WRONLY | os.O_CREAT | os.O_APPEND), stream)
    if most_bytes:
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))
    trainer.CHECKPOINT_SECONDS = 0
    if "plot" not in words:
        nas.reporting.plots.plot_run = lambda folder: []
    main(words)


def start(*words, most_bytes=None):
    """Its output goes to the file ``log``. Writes past ``most_bytes`` of a file fail, as on a full disk."""
    process = CONTEXT.Process(target=_command, args=(list(map(str, words)), os.getcwd(), dict(os.environ), most_bytes))
    process.start()
    return process


def finish(process, status=0):
    process.join(300)
    process.kill()
    with open("log") as log:
        assert process.exitcode == status, log.read()


def until(condition):
    """Returns what ``condition`` does, once that is true."""
    for _ in range(12000):
        if found := condition():
            return found
        time.sleep(0.01)
    raise TimeoutError


def workers_of(process):
    return [child for child in psutil.Process(process.pid).children() if "LokyProcess" in " ".join(child.cmdline())]
