"""Writes the fixtures of one stored format's jobs, as `write_fixtures.py` does those of its runs.

    python tests/stored/write_jobs.py .venv/bin/promptforge tests/stored/format2-jobs

The folder's name must end in `-jobs`. It also gets `provider.json`, which holds the batches that are with the provider.
"""

import json
import shutil
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from stored.jobs import JOBS, WITH_THE_PROVIDER, JobSite, job_reply_to
from stored.sites import results_in
from stored.write_fixtures import INPUTS, Writer, command_line, fresh_copy, keep, mark_stalled, origin

SHARED_INPUTS = ("interview.md", "ledger.py", "trouble.sh")


class JobWriter(Writer):
    guesses = 0

    def reply_to(self, request):
        """Each guess is another number, so a figure tells which replies it was made from."""
        self.guesses += 1
        return job_reply_to(request, self.guesses)

    def make(self, site, job):
        """Returns the latest run's id."""
        if job.follows_a_whole_one:
            self.call(site, *job.command)
        site.server.when_submitted = mark_stalled if job.trouble.stall == WITH_THE_PROVIDER else None
        self.call(site, *job.command, *job.only_at_first.split(), trouble=job.trouble)
        latest = site.parse(self.call(site, "runs", "--json"))[0]["id"]
        if job.loses_its_last_record:
            self.call(site, "runs", "rm", latest)
        return latest

    def observe_job(self, fixtures, job, run_id):
        with fresh_copy(fixtures) as site:
            if job.command[0] == "run":
                outcome = site.parse(self.call(site, "resume", run_id, "--json", typed=job.typed_on_resume))
                seen = {"id": run_id, "result": outcome["result"], "usage": outcome["usage"]}
            elif job.command[0] == "batch":
                self.call(site, *job.command)
                seen = {"results": results_in(site.work / job.out)}
            else:
                figures = site.parse(self.call(site, *job.command, "--json"))
                seen = {"figures": figures}
            return seen | {"performed": site.performed()}

    def observe_runs(self, fixtures):
        with fresh_copy(fixtures) as site:
            listed = site.parse(self.call(site, "runs", "--json", "-n", "1000"))
            shown = [site.parse(self.call(site, "runs", "show", run["id"], "--json")) for run in listed]
        return {"listed": listed, "shown": shown}


def main():
    program, folder = command_line()
    writer = JobWriter(program)
    with origin(Path(__file__).with_name("job_inputs")) as root:
        for name in SHARED_INPUTS:
            shutil.copy(INPUTS / name, root / "work")
        with JobSite(root, writer.script) as site:
            made = {name: writer.make(site, job) for name, job in JOBS.items()}
            shutil.rmtree(site.work / "notes")
            keep(site, folder)
            (folder / "provider.json").write_text(json.dumps(site.server.batches, indent=1) + "\n")
    jobs = {name: writer.observe_job(folder, job, made[name]) for name, job in JOBS.items()}
    (folder / "expected.json").write_text(json.dumps({"jobs": jobs} | writer.observe_runs(folder), indent=1) + "\n")


if __name__ == "__main__":
    main()
