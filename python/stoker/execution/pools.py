"""Python workers, which may outlive an epoch."""

from multiprocessing.util import Finalize

from stoker import _core
from stoker.execution.executor import EpochRun, Executor
from stoker.execution.processes.pool import ProcessPool
from stoker.execution.threads import ThreadPool
from stoker.execution.workers.executor import Schedule
from stoker.execution.workers.pool import Begin, Carryover, WorkerPool

# Any priority makes multiprocessing run a finaliser at exit, before it joins its children.
_EXIT_PRIORITY = 10


class Workers:
    """They end with their epoch or, if they are persistent, when this object dies."""

    def __init__(
        self, run: EpochRun, carryover: Carryover, engine: _core.Engine | None = None
    ) -> None:
        """They are threads that share `engine`, or without one processes, which make their own."""
        self._carryover = carryover
        self._engine = engine
        self._has_run = False
        is_persistent = run.settings.persistent_workers
        self._hire(run if is_persistent else _with_new_seeds(run))

    def run(self, run: EpochRun) -> Executor:
        """Begin an epoch, and abandon the previous one."""
        if self._has_run and not self._crew.is_sound():
            self._dismiss()
            self._hire(_with_new_seeds(run))
        self._has_run = True
        crew = self._crew
        crew.in_flux = True
        try:
            crew.abandon_tasks()
            for worker in range(crew.size):
                begin = Begin(run.key, run.start_of(worker))
                crew.send(worker, crew.pack(worker, begin))
            schedule = Schedule(run, crew, self._carryover, owner=self)
        except BaseException:
            self._dismiss()
            raise
        crew.in_flux = False
        return schedule

    def _hire(self, run: EpochRun) -> None:
        crew: WorkerPool = (
            ProcessPool(run, self._carryover)
            if self._engine is None
            else ThreadPool(run, self._engine)
        )
        self._dismiss = Finalize(self, crew.stop, exitpriority=_EXIT_PRIORITY)
        # Last, so that Ctrl-C cannot leave a crew in use that nothing dismisses.
        self._crew = crew


def _with_new_seeds(run: EpochRun) -> EpochRun:
    """With the first workers' seeds, those of a later epoch would repeat the first one's draws."""
    seed, epoch = run.key
    return run._replace(key=(seed + epoch * run.settings.num_workers, epoch))
