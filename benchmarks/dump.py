"""A generated release dump: C files whose edits depend on each other, and some are faulty.

Every file has four functions, far enough apart for each edit to be a hunk of its own. An edit may

* add a macro, and use one that another edit adds: a chain that names give away;
* give a function another parameter, which its caller's edit must match: a knot that they do not;
* switch a fault on. The fixture fails only with every fault on.
"""

import random
from dataclasses import dataclass, field

from bisector.model.events import Build, BuildError, Run
from bisector.model.reading import Reading

PER_FILE = 4


@dataclass
class Dump:
    hunks: int
    faulty: list[int]
    uses: dict[int, int] = field(default_factory=dict)
    """By hunk: the hunk whose macro it uses."""
    calls: dict[int, int] = field(default_factory=dict)
    """By hunk: the hunk whose function it calls, and which gains a parameter."""

    @classmethod
    def generate(cls, seed, *, faults, chain=None, files=200, knots=None):
        """Each fault heads a chain of `chain` dependencies, or of 0 to 3. Many knots tangle it."""
        chance = random.Random(seed)
        hunks = files * PER_FILE
        free = chance.sample(range(hunks), hunks)
        dump = cls(hunks, [free.pop() for _ in range(faults)])
        heads = [(h, chance.randint(0, 3) if chain is None else chain) for h in dump.faulty]
        heads += [(free.pop(), chance.randint(1, 4)) for _ in range(hunks // 12)]
        for hunk, length in heads:
            for _ in range(length):
                dump.uses[hunk] = free.pop()
                hunk = dump.uses[hunk]
        for _ in range(knots or hunks // 80):
            dump.calls[free.pop()] = free.pop()
        return dump

    def path(self, hunk):
        return f"part{hunk // PER_FILE:03}.h"

    def _function(self, hunk, edited):
        value = str(hunk + edited)
        macro, parameter = "", "void"
        if edited and hunk in self.uses.values():
            macro = f"#define TUNING_{hunk} 1\n"
        if edited and hunk in self.uses:
            value += f" + TUNING_{self.uses[hunk]}"
        if hunk in self.calls:
            value += f" + step{self.calls[hunk]}({'0' if edited else ''})"
        if edited and hunk in self.calls.values():
            parameter = "int bias"
        fault = "faults++; " if edited and hunk in self.faulty else ""
        head = f"int step{hunk}({parameter})"
        return f"{macro}FUNCTION({head}, {fault}return {value};)\n"

    def files(self, edited):
        """The headers before (`edited` false) or after, and the fixture that includes them."""
        files = {}
        for first in range(0, self.hunks, PER_FILE):
            functions = (self._function(h, edited) for h in range(first, first + PER_FILE))
            files[self.path(first)] = ("\n" * 8).join(functions)
        includes = "".join(f'#include "{name}"\n' for name in files)
        calls = "".join(f"  step{hunk}();\n" for hunk in self.faulty)
        files["fixture.c"] = (
            f"int faults;\n#define FUNCTION(head, body) head;\n{includes}#undef FUNCTION\n"
            f"#define FUNCTION(head, body) head {{ body }}\n{includes}"
            f"int main(void) {{\n{calls}  return faults == {len(self.faulty)};\n}}\n"
        )
        return files

    def first_error(self, chosen):
        """As a compiler would report it: the file, and the name."""
        for hunk in sorted(self.uses.keys() | self.calls.keys()):
            if hunk in chosen and hunk in self.uses and self.uses[hunk] not in chosen:
                name, what = f"TUNING_{self.uses[hunk]}", "undeclared"
            elif hunk in self.calls and (hunk in chosen) != (self.calls[hunk] in chosen):
                name, what = f"step{self.calls[hunk]}", "has the wrong number of arguments"
            else:
                continue
            return BuildError(f"{name} {what}", "", (self.path(hunk),), (name,))
        return None


class DumpWorld:
    """A simulated compiler and fixture."""

    def __init__(self, dump, rate, seed):
        self.dump, self.rate = dump, rate
        self.random = random.Random(seed)

    def build(self, variant):
        return Build(variant, self.dump.first_error(variant.hunks), 60.0)

    def run(self, trial):
        is_faulty = trial.variant.hunks.issuperset(self.dump.faulty)
        fails = is_faulty and self.random.random() < self.rate
        return Run(trial.variant, Reading("fail", "exit 1") if fails else Reading("pass"), 2.0)
