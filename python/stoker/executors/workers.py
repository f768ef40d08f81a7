"""Python workers, which may outlive an epoch."""

from multiprocessing.util import Finalize

from stoker import _core
from stoker.executors import Assignment, Executor
from stoker.executors.crew import Begin, Carryover, Crew
from stoker.executors.processes.crew import ProcessCrew
from stoker.executors.schedule import Schedule
from stoker.executors.threads import ThreadCrew

# Any priority makes multiprocessing run a finaliser at exit, before it joins its children.
_EXIT_PRIORITY = 10


class Workers:
    """They end with their epoch or, if they are persistent, when this object dies."""

    def __init__(
        self, assignment: Assignment, carryover: Carryover, engine: _core.Engine | None = None
    ) -> None:
        """They are threads that share `engine`, or without one processes, which make their own."""
        self._carryover = carryover
        self._engine = engine
        self._has_run = False
        is_persistent = assignment.settings.persistent_workers
        self._hire(assignment if is_persistent else _with_new_seeds(assignment))

    def run(self, assignment: Assignment) -> Executor:
        """Begin an epoch, and abandon the previous one."""
        if self._has_run and not self._crew.is_sound():
            self._dismiss()
            self._hire(_with_new_seeds(assignment))
        self._has_run = True
        crew = self._crew
        crew.in_flux = True
        try:
            crew.abandon_tasks()
            for worker in range(crew.size):
                begin = Begin(assignment.key, assignment.start_of(worker))
                crew.send(worker, crew.pack(worker, begin))
            schedule = Schedule(assignment, crew, self._carryover, owner=self)
        except BaseException:
            self._dismiss()
            raise
        crew.in_flux = False
        return schedule

    def _hire(self, assignment: Assignment) -> None:
        crew: Crew = (
            ProcessCrew(assignment, self._carryover)
            if self._engine is None
            else ThreadCrew(assignment, self._engine)
        )
        self._dismiss = Finalize(self, crew.stop, exitpriority=_EXIT_PRIORITY)
        # Last, so that Ctrl-C cannot leave a crew in use that nothing dismisses.
        self._crew = crew


def _with_new_seeds(assignment: Assignment) -> Assignment:
    """With the first workers' seeds, those of a later epoch would repeat the first one's draws."""
    seed, epoch = assignment.key
    return assignment._replace(key=(seed + epoch * assignment.settings.num_workers, epoch))
