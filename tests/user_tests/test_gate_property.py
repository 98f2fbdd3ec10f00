"""Over random histories of a project, a function with a fault in a selected cell is never green."""

import random
import sys
from collections import Counter
from pathlib import Path

import pytest

from opconform.conformance.cli import outputs
from opconform.reports.results_file import write_record

DTYPES = ["int8", "int16", "int32", "int64"]
# A history is a random series of these, as a team's day is. Single steps would seldom meet.
HABITS = [
    "mend run edit resume diff",
    "mend run edit mistype diff",
    "interrupt edit resume",
    "edit interrupt diff resume",
    "mend shard shard merge",
    "mend shard edit shard merge",
    "mend shard shard edit shard merge",
    "edit shard reselect shard merge",
    "edit run diff",
    "reselect",
]
HISTORIES, LENGTH = 3, 12


class Project:
    """The commands are the real ones. What is true is kept apart, and never read from a file."""

    def __init__(self, user, monkeypatch, seed):
        self.user, self.monkeypatch, self.random = user, monkeypatch, random.Random(seed)
        self.folder = Path(f"history{seed}")
        self.history = []
        self.is_faulty = {}  # by file: whether its latest attempt selected the fault
        self.file, self.latest_shard, self.dtypes = "whole", "2", DTYPES
        self.write_code(None, "mine")
        assert self.command("base", DTYPES).status == 0

    def write_code(self, fault, place):
        self.fault = fault
        here, there = (fault, None) if place == "mine" else (None, fault)
        self.user.write("helper.py", f"FAULT = {there!r}")
        wrong = f"x.dtype.name in ({here!r}, helper.FAULT)"
        self.user.define(f"import helper\nreturn np.kron(x, y) + ({wrong})")

    def command(self, name, dtypes, *more):
        """A number for a name makes it that shard."""
        stem = self.folder / name
        files = f"--out={stem}.jsonl", f"--junit={stem}.xml"
        shard = [f"--shard={name}/2"] if name.isdigit() else []
        selection = "--scenario=rank_zero", f"--dtype={','.join(dtypes)}"
        return self.user.quick(*files, *shard, *more, selection=selection)

    def edit(self):
        self.write_code(self.random.choice(DTYPES), self.random.choice(["mine", "helper"]))

    def mend(self):
        self.write_code(None, "mine")

    def reselect(self):
        self.dtypes = self.random.sample(DTYPES, self.random.randint(2, 4))
        self.dtypes.sort(key=DTYPES.index)

    def run(self, *more, name=None):
        self.file = name = name or self.random.choice(["whole", "whole", self.file])
        dtypes = self.dtypes
        status = self.command(name, dtypes, *more).status
        self.history.append((name, dtypes, self.fault, more, status))
        self.is_faulty[name] = self.fault in dtypes
        if name.isdigit():
            self.latest_shard, dtypes = name, dtypes[int(name) - 1 :: 2]
        junit = self.folder / f"{name}.xml"
        return status == 0 or is_green(junit), self.fault in dtypes

    def resume(self):
        return self.run("--resume", name=self.file)

    def shard(self):
        return self.run(name="1" if self.latest_shard == "2" else "2")

    def mistype(self):
        return self.run("--known=absent.toml", name=self.file)

    def interrupt(self):
        left = self.random.randint(1, 4)

        def write_until_stopped(file, record):
            nonlocal left
            if not (left := left - 1):
                raise KeyboardInterrupt
            write_record(file, record)

        with self.monkeypatch.context() as patch:
            patch.setattr(outputs, "write_record", write_until_stopped)
            return self.run(*self.random.choice([[], ["--resume"]]))

    def merge(self):
        shards, junit = sorted(self.folder.glob("[12].jsonl")), self.folder / "merged.xml"
        if shards:
            self.user.cli("report", *shards, f"--junit={junit}")
        return is_green(junit), self.is_faulty.get(self.latest_shard, False)

    def diff(self):
        name = self.file
        ran = self.user.cli("diff", self.folder / "base.jsonl", self.folder / f"{name}.jsonl")
        return ran.status == 0, self.is_faulty.get(name, False)


def is_green(junit):
    return junit.exists() and 'failures="0" errors="0"' in junit.read_text().splitlines()[1]


@pytest.mark.slow
def test_a_fault_in_a_selected_cell_never_ends_green(user, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # edits come within one second
    seen = Counter()
    for seed in range(HISTORIES):
        project = Project(user, monkeypatch, seed)
        for step in " ".join(project.random.choices(HABITS, k=LENGTH)).split():
            project.history.append(step)
            if outcome := getattr(project, step)():
                green, faulty = outcome
                assert not (green and faulty), (seed, project.history)
                seen[step, green, faulty] += 1
    # A gate that is always red, or a history with no fault, would show nothing.
    for step in ("run", "resume", "shard", "merge", "diff"):
        assert seen[step, True, False] and seen[step, False, True], seen
