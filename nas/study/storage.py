"""Where a study is kept, and how its workers know which trials are taken."""

import json
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

import optuna
from optuna.storages.journal import JournalFileBackend

from experiments.files import is_free, lock_of
from experiments.runs.journal import STUDY, damaged_journal, sealed
from experiments.runs.paths import JOURNAL
from nas.study.database import Database
from search_spaces.errors import InputError

HEARTBEAT_SECONDS = 5
GRACE_SECONDS = 30  # without a heartbeat, after which another worker takes the trial over


class Storage(ABC):
    """An Optuna study, with the means for several workers to share it."""

    backend: optuna.storages.BaseStorage
    study: optuna.Study

    @abstractmethod
    def turn(self) -> AbstractContextManager[Any]:
        """Return a block that only one worker at a time can be in, for taking a trial."""

    @abstractmethod
    def abandoned(self, number: int) -> bool:
        """Return whether no worker holds the unfinished trial ``number``."""

    @abstractmethod
    def holding(self, number: int) -> AbstractContextManager[Any]:
        """Return a block during which this worker holds trial ``number``."""

    def trial(self, number: int) -> optuna.Trial:
        """Return the unfinished trial ``number``, so that it can be continued or annotated."""
        return optuna.Trial(self.study, self._trial_id(number))

    def _trial_id(self, number: int) -> int:
        study_id = self.backend.get_study_id_from_name(self.study.study_name)
        return self.backend.get_trial_id_from_study_id_trial_number(study_id, number)


class _JournalLock:
    """A lock that dies with its process, as Optuna's own lock file would not."""

    def __init__(self, path: Path) -> None:
        self.path, self.lock = path, lock_of(path)

    def acquire(self) -> bool:
        self.lock.acquire()
        with self.path.open("a+b") as file:  # a kill or a full disk can tear the last line, and so break the next
            file.seek(max(file.tell() - 1, 0))
            if file.read(1) not in (b"", b"\n"):
                file.seek(0)
                file.truncate(file.read().rfind(b"\n") + 1)
        return True

    def release(self) -> None:
        self.lock.release()


class _SealedFile(JournalFileBackend):
    """Optuna's journal file, with a checksum added to each line. Optuna and its dashboard ignore the extra key."""

    def __init__(self, path: Path) -> None:
        path.touch(0o600)
        self.path, self.lock = path, _JournalLock(path)
        super().__init__(str(path), self.lock)  # type: ignore[arg-type]

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        self.lock.acquire()
        try:
            for log in logs:
                super().append_logs([sealed(json.loads(json.dumps(log)), self.path.stat().st_size)])
        finally:
            self.lock.release()


class Journal(Storage):
    """A study in a file of the run's ``folder``. A trial is held by a file lock."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with self.turn():
            try:
                self.backend = optuna.storages.JournalStorage(_SealedFile(folder / JOURNAL))
            except ValueError, KeyError, TypeError, AssertionError:  # in a line that has no checksum
                raise damaged_journal(folder, "Optuna cannot replay it") from None
            self.study = _study(self.backend, STUDY)

    def turn(self) -> AbstractContextManager[Any]:
        """Return the file lock that a worker holds while it takes a trial."""
        return lock_of(self.folder / "turn")

    def abandoned(self, number: int) -> bool:
        """Return whether the lock of trial ``number`` is free."""
        return is_free(self.folder / f"trial{number}")

    def holding(self, number: int) -> AbstractContextManager[Any]:
        """Return the lock of trial ``number``."""
        return lock_of(self.folder / f"trial{number}")


class Postgres(Storage):
    """A study in a PostgreSQL ``database``.

    A trial is held by its heartbeat, and is retried under its own number when that stops.
    """

    LOCK = 0x64656D6E6173  # the key of an advisory lock

    def __init__(self, database: Database) -> None:
        from sqlalchemy import NullPool, create_engine

        self.engine = create_engine(database.url, poolclass=NullPool, connect_args={"connect_timeout": 20})
        with self.turn():  # or two machines would both create the tables
            self.backend = self.rdb = optuna.storages.RDBStorage(
                database.url,
                engine_kwargs={"pool_pre_ping": True},
                heartbeat_interval=HEARTBEAT_SECONDS,
                grace_period=GRACE_SECONDS,
            )
            self.study = _study(self.rdb, database.study)

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Hold the server's advisory lock, which lets one worker at a time take a trial."""
        with self.engine.begin() as connection:
            # The server ends the turn of a machine that vanishes during it.
            connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '5min'")
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({self.LOCK})")
            yield

    def abandoned(self, number: int) -> bool:
        """Return whether trial ``number`` has had no heartbeat for the grace period."""
        query = "SELECT 1 FROM trial_heartbeats WHERE trial_id = %s AND heartbeat > now() - make_interval(secs => %s)"
        with self.rdb.engine.connect() as connection:
            return connection.exec_driver_sql(query, (self._trial_id(number), GRACE_SECONDS)).first() is None

    @contextmanager
    def holding(self, number: int) -> Iterator[None]:
        """Send the heartbeat of trial ``number`` until the block ends."""
        held, stop = self._trial_id(number), threading.Event()

        def beat() -> None:
            while not stop.wait(HEARTBEAT_SECONDS):
                with suppress(Exception):  # a server that stays away fails the trial's next write
                    self.rdb.record_heartbeat(held)

        self.rdb.record_heartbeat(held)
        (thread := threading.Thread(target=beat, daemon=True)).start()
        try:
            yield
        finally:
            stop.set()
            thread.join()


def _study(storage: optuna.storages.BaseStorage, name: str) -> optuna.Study:
    try:
        return optuna.load_study(storage=storage, study_name=name)
    except KeyError:
        return optuna.create_study(storage=storage, study_name=name)


@contextmanager
def opened(folder: Path, database: Database | None) -> Iterator[Storage]:
    """Yield the study in ``database`` or, without one, in the journal in ``folder``. A new study is created."""
    if database is None:
        yield Journal(folder)
        return
    from sqlalchemy.exc import DBAPIError

    try:
        storage = Postgres(database)
        try:
            yield storage
        finally:
            storage.rdb.engine.dispose()
    except (DBAPIError, optuna.exceptions.StorageInternalError) as error:
        cause = str(getattr(error.__cause__ or error, "orig", error.__cause__ or error)).strip().splitlines()[0]
        raise InputError(f"--storage {database}: {cause}") from None
