"""Starts a pool of Python workers, runs epochs on it, and replaces it if it breaks."""

from multiprocessing.util import Finalize

from stoker import _core
from stoker.execution.executor import EpochRun, Executor
from stoker.execution.processes.pool import ProcessPool
from stoker.execution.threads import ThreadPool
from stoker.execution.workers.executor import WorkerExecutor
from stoker.execution.workers.pool import BeginEpoch, Carryover, WorkerPool

# Any priority makes multiprocessing run a finaliser at exit, before it joins its children.
_EXIT_PRIORITY = 10


class PoolOwner:
    """The workers end with their epoch or, if they are persistent, when this object dies."""

    def __init__(self, run: EpochRun, carryover: Carryover, engine: _core.Engine | None) -> None:
        """They are threads that share `engine` or, without one, processes that make their own."""
        self._carryover = carryover
        self._engine = engine
        self._has_run = False
        self._start(run if run.settings.persistent_workers else _with_new_seeds(run))

    def run(self, run: EpochRun) -> Executor:
        """Begin an epoch, and abandon the previous one."""
        if self._has_run and not self._pool.is_healthy():
            self.stop()
            self._start(_with_new_seeds(run))
        self._has_run = True
        pool = self._pool
        pool.is_updating = True
        try:
            pool.abandon_tasks()
            for worker in range(pool.size):
                draws = None if run.draws is None else run.draws[worker]
                begin = BeginEpoch(run.stream_key, run.start_of(worker), run.plan, draws)
                pool.send(worker, pool.pack(worker, begin))
            executor = WorkerExecutor(run, pool, self._carryover, owner=self)
        except BaseException:
            self.stop()
            raise
        pool.is_updating = False
        return executor

    def _start(self, run: EpochRun) -> None:
        pool: WorkerPool = (
            ProcessPool(run, self._carryover)
            if self._engine is None
            else ThreadPool(run, self._engine)
        )
        self.stop = Finalize(self, pool.stop, exitpriority=_EXIT_PRIORITY)
        # Last, so that Ctrl-C cannot leave a pool in use that nothing will stop.
        self._pool = pool


def _with_new_seeds(run: EpochRun) -> EpochRun:
    """With the first workers' seeds, those of a later epoch would repeat the first one's draws."""
    seed, epoch = run.key
    return run._replace(key=(seed + epoch * run.settings.num_workers, epoch))
