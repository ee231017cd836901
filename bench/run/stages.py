"""A run's stages: prepare the data, build every case, measure, store."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bench.build.artifacts import Artifacts
from bench.build.sources import Sources
from bench.errors import CaseError, UserError
from bench.measure.session import Machine
from bench.plan.case import Case
from bench.plan.plan import Plan
from bench.report.page import write_page
from bench.results.run import Run
from bench.run import record as records
from bench.run.data import prepare_data
from bench.run.folder import Part, RunFolder, claim, new_folder
from bench.run.group import form_groups
from bench.run.measuring import FailedFast, Measuring, context
from bench.run.options import Options
from bench.run.progress import Display
from bench.run.ready import Ready, add_counts, get_ready
from bench.run.rows import Row
from bench.run.trained import trained_in
from bench.words import counted


def run_stages(
    plan: Plan, machines: Sequence[Machine], sources: Sources, options: Options, display: Display
) -> Run:
    # What is wrong with a dataset or stored weights shows before anything is written.
    plan = plan.on([machine.profile for machine in machines])
    if options.weights_from:
        sources.trained = trained_in(options.weights_from, plan, sources.training_data)
    record = records.run_record(plan, options.command)
    plan = prepare_data(plan, sources, record, display)
    by_name = {machine.profile.name: machine for machine in machines}
    for name, machine in by_name.items():
        found = {"profile": machine.profile, "state": machine.state}
        record["machines"][name] = records.portable(found, plan)
    with claim(options.out or new_folder(options.results, plan.name, record["command"])) as folder:
        folder.begin(record)
        run = _Runner(plan, by_name, options, sources, folder, record, display).run()
        write_page([run], run.folder / "report.html")
        return run


@dataclass
class _Runner:
    plan: Plan
    machines: Mapping[str, Machine]
    options: Options
    sources: Sources
    folder: RunFolder
    record: dict[str, Any]
    display: Display

    def run(self) -> Run:
        plan, builder, recorded = self.plan, self.sources.builder, self.record["machines"]
        with self.display.stage(f"Building {counted(len(plan.cases), 'case')}", len(plan.cases)):
            built = builder.each(self._build, plan.cases)
            ready = [item for item in built if isinstance(item, Ready)]
            groups = {
                profile.name: form_groups(
                    [item for item in ready if item.row.case.profile == profile.name],
                    context(plan, profile, recorded[profile.name]["state"]),
                )
                for profile in plan.profiles
            }
            builder.each(
                add_counts, [f[0] for own in groups.values() for g in own for f in g.families]
            )
        self.display.say(builder.summary())
        builder.workers.release()

        parts = [Part.of([item for item in built if isinstance(item, Row)])]
        with self.display.stage(f"Measuring {counted(len(ready), 'case')}", len(ready)):
            measuring = Measuring(
                plan, builder, self.folder, self.machines, recorded, self.display, self._stopped
            )
            parts += measuring.run(groups)

        rows = {row["case"]: row for part in parts for row in part.rows}
        ordered = [rows[case.id] | case.identity() for case in plan.cases]
        self.record |= {
            "finished": records.now(),
            "steps": {"built": builder.built, "reused": builder.reused},
        }
        return self.folder.finish(self.record, parts, ordered)

    def _build(self, case: Case) -> Ready | Row:
        profile = next(profile for profile in self.plan.profiles if profile.name == case.profile)
        try:
            artifacts = Artifacts(self.sources, case, profile)
            return get_ready(artifacts, self.plan.suite.measure.passes, self.folder.path)
        except (CaseError, UserError) as error:
            return self._stopped(Row.stopped_by(case, error))
        finally:
            self.display.advance()

    def _stopped(self, row: Row) -> Row:
        self.display.stopped(row)
        if self.options.fail_fast and row.status == "failed":
            raise FailedFast("stopped at the first failure, as --fail-fast asks.")
        return row
