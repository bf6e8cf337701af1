"""A patch that passes only because it sleeps is no fix, with or without a GPU."""

import pytest

import bisector
from bisector.weakening.sleeps import sleeps_in

C = "void f() {{\n  start();\n  {}\n  read();\n}}\n"
PYTHON = "def f():\n    start()\n    {}\n    read()\n"


class OneFile:
    def __init__(self, text):
        self.entries, self.read = {"code": None}, lambda path: text.encode()

    def paths_unlike(self, other):
        return ["code"]


@pytest.mark.parametrize(
    ("around", "added", "is_only_sleep"),
    [
        (C, "usleep(100 * (1 + n));  // Let the other thread finish.", True),
        (C, "#include <thread>\nstd::this_thread::sleep_for(std::chrono::milliseconds(1));", True),
        (C, "if (threadIdx.x > 31) { __nanosleep(500); }", True),
        (C, "for (int i = 0; i < 100; ++i) sched_yield();", True),
        (C, "nanosleep(&(struct timespec){0, 1000}, NULL);", True),
        (C, 'asm volatile("nanosleep.u32 1000;" ::: "memory");', True),
        (C, "long long t = clock64(); while (clock64() - t < 9999) {}", True),
        (C, "for (volatile int i = 0; i < n; i++);", True),
        (PYTHON, "import time\n    if slow:\n        time.sleep(0.1)  # wait", True),
        ("start\n{}\nread\n", "sleep 0.2", True),
        (C, "struct timespec ts = {0, 50000000};\n  nanosleep(&ts, 0);", True),
        (C, "struct timespec ts; ts.tv_sec = 0; ts.tv_nsec = 9; nanosleep(&ts, 0);", True),
        (C, "#define SETTLE_US 50000\n  usleep(SETTLE_US);", True),
        (C, "const int ms = 5; const int us = ms * 1000; usleep(us);", True),
        (C, "poll(0, 0, 50);", True),
        (PYTHON, "pause = 0.1\n    time.sleep(pause)", True),
        (C, "poll(&file, 1, 50);", False),
        (C, "int left = drain(); usleep(left);", False),
        (C, "int us = 5; usleep(us); limit(us);", False),
        (C, "while (!ready) usleep(1);", False),
        (C, "for (; !ready;) { sched_yield(); }", False),
        (C, "while (!ready && clock64() < end);", False),
        (C, "usleep(1); __syncthreads();", False),
        (C, "if (busy()) usleep(1); else take();", False),
        (PYTHON, "while not ready():\n        time.sleep(0.1)", False),
        (PYTHON, "if slow:\n        time.sleep(0.1)\n        join()", False),
    ],
)
def test_waiting_for_the_clock_is_told_from_waiting_for_an_event(around, added, is_only_sleep):
    found = sleeps_in(OneFile(around.format("")), OneFile(around.format(added)))
    assert (found.added > 0 and found.are_the_whole_patch) == is_only_sleep


@pytest.mark.parametrize(("wait", "verdict"), [("sleep 0.01", "inconclusive"), ("wait", "fixed")])
def test_a_sleep_that_hides_a_race_between_processes_is_not_fixed(repo, wait, verdict):
    script = "true &\n{}\n"
    check = "echo k mismatches=$(grep -cx '' work.sh)\n"
    repo.commit({"work.sh": script.format(""), "check.sh": check})
    fix = repo.patch({"work.sh": script.format(wait)})
    result = bisector.validate(repo=repo, fix=fix, run="sh check.sh", tests=[], confidence=0.5)
    assert result.verdict == verdict


RACES = {
    "race.c": (
        """#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>
static _Atomic int value;
static void *produce(void *unused) {{ poll(0, 0, 40); value = 1; return unused; }}
int consume(void) {{
  pthread_t producer;
  pthread_create(&producer, 0, produce, 0);
  {}
  return value;
}}
int main(void) {{ printf("k mismatches=%d\\n", consume() != 1); }}
""",
        {"build": "cc -Wall -Werror -pthread race.c", "run": "./a.out"},
    ),
    "race.py": (
        """import threading, time
values = []
producer = threading.Timer(0.04, values.append, [1])
producer.start()
{}
print(f"k mismatches={{int(not values)}}")
""",
        {"run": "python3 -S race.py"},
    ),
    "race.sh": (
        "file=$(mktemp -u -p .)\n(sleep 0.04; touch $file) &\n{}\n"
        "[ -e $file ]; echo k mismatches=$?; wait; rm $file\n",
        {"run": "sh race.sh"},
    ),
}


@pytest.mark.parametrize(
    ("path", "added", "verdict"),
    [
        ("race.c", "pthread_detach(producer);\n  usleep(200000);", "inconclusive"),
        ("race.c", "for (int i = 0; i < 99 && !value; i++) usleep(9000);", "inconclusive"),
        (
            "race.c",
            'if (!value) usleep(9); else puts("early"); pthread_join(producer, 0);',
            "fixed",
        ),
        (
            "race.c",
            "#define SETTLE usleep(200000);\n  SETTLE pthread_detach(producer);",
            "inconclusive",
        ),
        ("race.c", "while (!value) usleep(100);", "fixed"),
        ("race.c", "int us = 9; usleep(us); pthread_join(producer, 0);", "fixed"),
        ("race.py", "from time import sleep as pause\npause(0.2)", "inconclusive"),
        ("race.sh", 'delay=0.2\nsleep "$delay"', "inconclusive"),
        ("race.sh", "sleep 0.$((1 + 1))", "inconclusive"),
        ("race.py", "time.sleep(0.2); producer.name = 'producer'", "inconclusive"),
        ("race.py", "while not values:\n    time.sleep(0.001)", "fixed"),
        ("race.sh", "sleep 0.2 && umask 022", "inconclusive"),
        ("race.sh", "until [ -e $file ]; do sleep 0.01; done", "fixed"),
    ],
)
def test_a_patch_with_sleeps_among_its_edits_must_pass_without_them(repo, path, added, verdict):
    source, keys = RACES[path]
    repo.commit({path: source.format("")})
    fix = repo.patch({path: source.format(added)})
    result = bisector.validate(repo=repo, fix=fix, tests=[], confidence=0.5, **keys)
    assert result.verdict == verdict
    assert ("still fails" in result.headline) == (verdict == "inconclusive")
    assert "fix, without its sleeps" in bisector.render(result)
