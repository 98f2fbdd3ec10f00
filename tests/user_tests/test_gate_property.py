"""Over random histories of a project, a function with a fault in a selected cell is never green."""

import random
import sys
from collections import Counter
from pathlib import Path

from opconform.conformance.cli import outputs
from opconform.reports.results_file import write_record

DTYPES = ["int8", "int16", "int32", "int64"]
SELECTIONS = [DTYPES, DTYPES, DTYPES[:3]]
FILES = ["whole", "1", "2"]  # an unsharded run, and the two shards
HISTORIES, STEPS = 4, 40


class Project:
    """The commands are the real ones. What is true is kept apart, and never read from a file."""

    def __init__(self, user, monkeypatch, seed):
        self.user, self.monkeypatch, self.random = user, monkeypatch, random.Random(seed)
        self.folder = Path(f"history{seed}")
        self.history = []
        self.is_faulty = {}  # by file: whether its latest attempt selected the fault
        self.latest_shard = None
        self.write_code(None, "mine")
        assert self.command("base", DTYPES).status == 0

    def write_code(self, fault, place):
        self.fault = fault
        here, there = (fault, None) if place == "mine" else (None, fault)
        self.user.write("helper.py", f"FAULT = {there!r}")
        wrong = f"x.dtype.name in ({here!r}, helper.FAULT)"
        self.user.define(f"import helper\nreturn np.kron(x, y) + ({wrong})")

    def command(self, name, dtypes, *more):
        stem = self.folder / name
        files = f"--out={stem}.jsonl", f"--junit={stem}.xml"
        shard = [f"--shard={name}/2"] if name.isdigit() else []
        selection = "--scenario=rank_zero", f"--dtype={','.join(dtypes)}"
        return self.user.quick(*files, *shard, *more, selection=selection)

    def edit(self):
        fault = self.random.choice([None, None, None, *DTYPES])
        self.write_code(fault, self.random.choice(["mine", "helper"]))

    def run(self, *more, name=None):
        name, dtypes = name or self.random.choice(FILES), self.random.choice(SELECTIONS)
        status = self.command(name, dtypes, *more).status
        self.history.append((name, dtypes, self.fault, more, status))
        self.is_faulty[name] = self.fault in dtypes
        if name.isdigit():
            self.latest_shard, dtypes = name, dtypes[int(name) - 1 :: 2]
        junit = self.folder / f"{name}.xml"
        return status == 0 or is_green(junit), self.fault in dtypes

    def resume(self):
        return self.run("--resume")

    def shard(self):
        return self.run(name=self.random.choice(FILES[1:]))

    def mistype(self):
        return self.run("--known=absent.toml")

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
        name = self.random.choice(["whole", *FILES])
        ran = self.user.cli("diff", self.folder / "base.jsonl", self.folder / f"{name}.jsonl")
        return ran.status == 0, self.is_faulty.get(name, False)


def is_green(junit):
    return junit.exists() and 'failures="0" errors="0"' in junit.read_text().splitlines()[1]


def test_a_fault_in_a_selected_cell_never_ends_green(user, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # edits come within one second
    steps = ["edit", "edit", "run", "resume", "resume", "shard", "shard", "interrupt", "mistype"]
    steps += ["merge", "merge", "diff", "diff"]
    seen = Counter()
    for seed in range(HISTORIES):
        project = Project(user, monkeypatch, seed)
        for step in project.random.choices(steps, k=STEPS):
            project.history.append(step)
            if outcome := getattr(project, step)():
                green, faulty = outcome
                assert not (green and faulty), (seed, project.history)
                seen[step, green, faulty] += 1
    # A gate that is always red, or a history with no fault, would show nothing.
    for step in ("run", "resume", "shard", "merge", "diff"):
        assert seen[step, True, False] and seen[step, False, True], seen
