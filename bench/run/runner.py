"""Starting a run. Its machines, its worker and its own libraries all come up side by side."""

import functools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from typing import TYPE_CHECKING

from bench.build.builder import Builder
from bench.build.sources import Sources
from bench.build.worker_link import Worker
from bench.build.workers import Workers, default_count
from bench.cache.store import Cache
from bench.config.profile import Profile
from bench.measure.session import Machine
from bench.plan.case import Case
from bench.plan.plan import Plan
from bench.run.options import Options
from bench.run.progress import Display

if TYPE_CHECKING:
    from bench.results.run import Run


def run_plan(
    plan: Plan, options: Options, display: Display, started: Worker | None = None
) -> "Run":
    cache = Cache()
    with cache.in_use(), closing(_workers(options, started)) as workers, ExitStack() as programs:
        waiting = "Waiting for another run to finish timing on this machine."
        workers.on_wait = functools.cache(lambda: display.say(waiting))
        sources = Sources(Builder(cache, workers, display.step), plan.document.folder)
        # A board's link might not last through hours of training.
        here = next((profile for profile in plan.profiles if not profile.host), None)

        def look_at(profile: Profile) -> Machine:
            return programs.enter_context(closing(Machine(profile, stand_by=profile is here)))

        with ThreadPoolExecutor() as pool:
            machines = pool.map(look_at, plan.profiles)
            _construct_early(plan, sources)
            from bench.run.stages import run_stages
        return run_stages(plan, list(machines), sources, options, display)


def _construct_early(plan: Plan, sources: Sources) -> None:
    """A model with no data waits for nothing, so the worker can load torch for it at once."""

    def construct(case: Case) -> None:
        # The builder keeps a failure, and raises it again when the case is built.
        with suppress(Exception):
            sources.model(case)

    free = {case.variant.name: case for case in plan.cases if not case.variant.family.data}
    for case in list(free.values())[: sources.builder.workers.count]:
        threading.Thread(target=construct, args=(case,), daemon=True).start()


def _workers(options: Options, started: Worker | None) -> Workers:
    count = options.jobs or default_count()
    if options.cluster is None:
        return Workers(count, started)
    from bench.build.cluster import Cluster

    return Cluster(options.cluster, count, started)
