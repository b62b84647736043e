"""A stand-in for a nightly job: it edits TOML files with tomlkit, and checks each result with tomllib.

`nightly` runs every case, and `nightly N-204` runs one.
"""

import sys
import tomllib
import traceback

import tomlkit

PACKAGES = '[[package]]\nname = "left"\n\n[meta]\n\n[[package]]\nname = "right"'
FAILING = {
    "N-204": ("ports = [\n    80 ,# plain\n    443,\n]\n", 'doc["ports"].remove(80)'),
    "N-217": (PACKAGES, "pass"),
    "N-223": (
        "[db.pool.limits]\nmost = 9\n[db.pool]\nsize = 2\n[log]\nlevel = 3\n[db.tls]\non = true\n",
        'del doc["db"]["pool"]',
    ),
    "N-238": ("hosts = [\n  'a'\n  , 'b' # second\n  , 'c'\n]\n", 'doc["hosts"].remove("a")'),
    "N-246": ("server.http.limits.body = 4\n", 'doc = doc["server"]'),
    "N-259": (
        "[cache.disk]\non = false\n\n[cache]\nsize = 1\n",
        'doc["cache"]["disk"] = 7; doc["cache"]["age"] = 2',
    ),
}
# Cases that pass stand between the failures, as they do in a real job's log.
PASSING = {
    f"N-{number}": (f"[job{number}]\nretries = {number % 7}\n", f'doc["job{number}"]["retries"] += 1')
    for number in range(100, 330)
}
CASES = dict(sorted((PASSING | FAILING).items()))


def edited(document, edit):
    names = {"doc": document}
    exec(edit, names)
    return names["doc"]


def run(name):
    text, edit = CASES[name]
    written = None
    try:
        written = tomlkit.dumps(edited(tomlkit.parse(text), edit))
        expected, found = edited(tomllib.loads(text), edit), tomllib.loads(written)
        assert found == expected, f"expected {expected}, found {found}"
    except Exception:
        print(f"{name} BROKEN\n  input: {text!r}\n  edit: {edit}\n  written: {written!r}")
        print(traceback.format_exc())
        return False
    print(f"{name} parsed {len(text)} bytes, edited, wrote {len(written)} bytes, read back equal")
    return True


def main():
    results = [run(name) for name in sys.argv[1:] or CASES]
    print(f"{sum(results)} of {len(results)} cases came back equal")
    sys.exit(not all(results))
