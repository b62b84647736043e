"""Scripts are generated and really run. What DOST says of the files must be what happened to them."""

import random
import re
import subprocess

import pytest

from dost_plugin.testing import Chat
from tests.support.digests import dull, files
from tests.support.hosts import program

FILES = ["a.txt", "b.txt", "c d.txt", "sub/a.txt", "sub/e.txt"]
NAMES = [
    "a.txt",
    "b.txt",
    "'c d.txt'",
    "e.txt",
    "sub/a.txt",
    "sub/e.txt",
    "new.txt",
    "gone/x.txt",
    "*.txt",
    "$F",
]
COMMANDS = """\
rm {0}
rm {0}
rm -f {0}
rm {0} # and {1}
rm -r sub
mv {0} {1}
mv {0} {1}
mv -n {0} {1}
mv {0} sub/
cp {0} {1}
echo fresh > {0}
echo more >> {0}
echo 'rm {0}'
echo x | tee {0}
echo "$(rm {0})"
cat {0}
grep -c '>' {0}
grep -q absent {0}
sed -i s/line/row/ {0}
sed -n 1p {0}
sort -o {0} /dev/null
ls | xargs rm -f
find . -name {0} -delete
cd sub
cd gone
cd -
F=b.txt
set -e
true
false
exit 0""".splitlines()
CHANGE = re.compile(r"written|edited|deleted|moved here from (?P<source>[^;,]*)")
SHAPES = [
    *["{0}"] * 8,
    "{0} 2>/dev/null",
    "{0} >/dev/null 2>&1",
    "({0}\n)",
    "({0}\n{1}\n)",
    "if false; then {0}\nfi",
    "for F in a.txt; do {0}\ndone",
    "tidy() {{ {0}\n}}",
    "cat > new.txt <<'THE-END'\n{0}\nTHE-END\ntrue",
]


def generated(rng):
    def command():
        return rng.choice(COMMANDS).format(*rng.sample(NAMES, 2))

    parts = [rng.choice(SHAPES).format(command(), command()) for _ in range(rng.randint(1, 4))]
    return (
        "".join(part + rng.choice(["; ", "\n", " && ", " && ", " || ", " | "]) for part in parts[:-1])
        + parts[-1]
    )


def contents(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


def run(script, folder):
    """The files before and after, and what the shell gave back."""
    folder.joinpath("sub").mkdir(parents=True)
    for name in FILES:
        folder.joinpath(name).write_text(f"a first line\nand the line of the file {name}\n")
    before = contents(folder)
    done = subprocess.run(
        [program("bash"), "-c", script],
        cwd=folder,
        env={"PATH": "/usr/bin:/bin", "HOME": str(folder), "LC_ALL": "C"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=20,
    )
    return before, contents(folder), done


@pytest.mark.parametrize("shows_status", [True, False])
@pytest.mark.slow
def test_no_change_is_stated_that_did_not_happen_and_no_changed_file_is_current(tmp_path, shows_status):
    rng, stated, current = random.Random(shows_status), 0, 0
    chat = Chat(settings={"digest": {"detail": 0}, "rules": {"fold": {"raw_steps": 1, "min_tokens": 0}}})
    for number in range(80):
        script = generated(rng)
        before, after, done = run(script, tmp_path / str(number))
        chat.messages, chat.session = chat.messages[:1], str(number)
        chat.user("Tidy up.").call("write", {"path": "log", "content": ""}, "Wrote it.")
        for name, text in before.items():
            chat.call("read", {"path": name}, text)
        status = f"Exit code: {done.returncode}\nOutput:\n" * shows_status
        digest = dull(chat.call("bash", {"command": script}, status + done.stdout), 4).send().text

        for name, _, told in (line.partition(": ") for line in files(digest)):
            if name != "log" and (change := CHANGE.search(told)):
                stated += 1
                assert has_happened(change, name, before, after, script), (script, name, told)
            elif told.endswith("no change seen"):
                current += 1
                assert after.get(name) == before.get(name), (script, name)
    assert stated > 8 and current > 8, "the scripts must put DOST to the test"


def has_happened(change, name, before, after, script):
    """A file that the script names twice may have been changed and then changed back, or removed."""
    source = change["source"] or name
    again = any(script.count(path.rpartition("/")[2]) > 1 for path in (source, name))
    again = again or re.search(r"\*|\$F|xargs|rm -r", script)
    if change[0] == "deleted":
        return not any(path == name or path.startswith(f"{name}/") for path in after) or (
            again and before != after
        )
    if change["source"]:
        return (source not in after and name in after) or (again and before != after)
    return before.get(name) != after.get(name) or (again and name not in before)
