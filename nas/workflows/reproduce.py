"""``dementia-nas reproduce``: run a paper's tables and figures on a corpus."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from experiments.config.data import DataOptions
from experiments.console import duration, say
from experiments.corpus.listing import some
from experiments.corpus.loading import examine
from experiments.corpus.sample import Sample, divide, fingerprint, read_corpus
from experiments.corpus.sources import list_corpus
from experiments.evaluation.tables import Table
from experiments.papers.exhibits import System
from experiments.runs import paths
from experiments.runs.folder import count_scoring, run_folder
from nas.compute.resources import Compute
from nas.workflows.reproduction.job import Job
from search_spaces.errors import InputError


def _with_transcripts(sample: Sample, manifest: Path) -> Sample:
    """Return the same recordings, labels and splits, with the text that ``manifest`` gives for each id."""
    listing = list_corpus(manifest, DataOptions(), people=False)
    texts = {r.id: r.text for r in examine(listing, DataOptions(), audio=False, text=True, labels=False).recordings}
    listing.refuse()
    if missing := [r.id for r in sample.train + sample.test if r.id not in texts]:
        raise InputError(f"{manifest}: there is no transcript for {some(missing)}")
    train, test = (tuple(replace(r, text=texts[r.id]) for r in rows) for rows in (sample.train, sample.test))
    return replace(sample, train=train, test=test)


def run(job: Job, data: Path | None, out: Path | None, compute: Compute, on_table: Callable[[Table], None]) -> Path:
    """Train the systems of a paper, write each table with our rows beside the published ones, and return the folder.

    Args:
        job: The paper, its tables and the user's changes.
        data: A manifest or a corpus folder, or None for the demo.
        out: The run folder, or None to name one after the settings.
        compute: The device and the workers.
        on_table: Called with each table as soon as it is finished.
    """
    settings = job.settings(System(job.paper))
    # Where a recogniser gives the text, the corpus needs its own only for the tables that compare the two.
    own_text = "w2v" not in job.transcripts or any(system.transcripts for system in job.systems)
    needed = {job.settings(system).modalities for system in job.systems}
    corpus = read_corpus(data, settings, needed if own_text else {"speech" for name in needed if name != "text"})
    sample = divide(corpus, settings, data)
    say(sample.summary(everyone=job.settings(System(job.paper), sample.own_split).training.protocol == "kfold"))
    samples = {"manual": sample} | {name: _with_transcripts(sample, path) for name, path in job.transcripts.items()}

    from nas.workflows.reproduction.exhibits import make_exhibit
    from nas.workflows.reproduction.runner import Runner

    compute.runtime()
    record = {"paper": job.paper, **settings.record(), "data": fingerprint(sample.train + sample.test, "binary")}
    with run_folder(out, "reproduce", sample, record | compute.record) as folder, compute.started(folder) as runtime:
        runner = Runner(job, samples, folder, runtime, data)
        say(f"Estimate: {duration(runner.seconds())}, before early stopping. The same command again resumes.")
        for number, exhibit in job.exhibits.items():
            stem = paths.exhibit_stem(folder, number)
            table = make_exhibit(runner, number, exhibit, stem)
            times = count_scoring(sample.test, folder, [system.name for system in runner.done])
            table.notes += [f"This test set has been scored {times} times."] * (times > 1)
            table.write(stem)
            on_table(table)
    return folder
