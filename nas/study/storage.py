"""Where a study is kept, and how its workers know which trials are taken."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

import optuna
from optuna.storages.journal import JournalFileBackend

from experiments.files import is_free, lock_of
from nas.study.database import Database
from search_spaces.errors import InputError

HEARTBEAT_SECONDS = 5
GRACE_SECONDS = 30  # without a heartbeat, after which another worker takes the trial over


class Storage(Protocol):
    study: optuna.Study

    def turn(self) -> AbstractContextManager[Any]:
        """Only one worker at a time may take a trial."""

    def abandoned(self, number: int) -> bool:
        """Whether no worker holds this unfinished trial."""

    def holding(self, number: int) -> AbstractContextManager[Any]: ...


def trial_id(study: optuna.Study, number: int) -> int:
    return study._storage.get_trial_id_from_study_id_trial_number(study._study_id, number)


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


class Journal:
    """A file in the run folder. A trial is held by a file lock."""

    def __init__(self, folder: Path) -> None:
        self.folder, path = folder, folder / "study.journal"
        storage = optuna.storages.JournalStorage(JournalFileBackend(str(path), _JournalLock(path)))  # type: ignore[arg-type]
        with self.turn():
            self.study = _study(storage, "search")

    def turn(self) -> AbstractContextManager[Any]:
        return lock_of(self.folder / "turn")

    def abandoned(self, number: int) -> bool:
        return is_free(self.folder / f"trial{number}")

    def holding(self, number: int) -> AbstractContextManager[Any]:
        return lock_of(self.folder / f"trial{number}")


class Postgres:
    """Optuna's RDB storage. A trial is held by its heartbeat, and is retried under its own number when that stops."""

    LOCK = 0x64656D6E6173  # the key of an advisory lock

    def __init__(self, database: Database) -> None:
        from sqlalchemy import NullPool, create_engine

        self.engine = create_engine(database.url, poolclass=NullPool, connect_args={"connect_timeout": 20})
        with self.turn():  # or two machines would both create the tables
            self.rdb = optuna.storages.RDBStorage(
                database.url,
                engine_kwargs={"pool_pre_ping": True},
                heartbeat_interval=HEARTBEAT_SECONDS,
                grace_period=GRACE_SECONDS,
            )
            self.study = _study(self.rdb, database.study)

    @contextmanager
    def turn(self) -> Iterator[None]:
        with self.engine.begin() as connection:
            # The server ends the turn of a machine that vanishes during it.
            connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '5min'")
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({self.LOCK})")
            yield

    def abandoned(self, number: int) -> bool:
        query = "SELECT 1 FROM trial_heartbeats WHERE trial_id = %s AND heartbeat > now() - make_interval(secs => %s)"
        with self.rdb.engine.connect() as connection:
            return connection.exec_driver_sql(query, (trial_id(self.study, number), GRACE_SECONDS)).first() is None

    @contextmanager
    def holding(self, number: int) -> Iterator[None]:
        held, stop = trial_id(self.study, number), threading.Event()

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
