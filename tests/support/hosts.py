"""Real host programs for tests: pinned installs under `.hosts/`, and the environment they run in."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from filelock import FileLock

from tests.support.network import package_registries

HOSTS = Path(__file__).parents[2] / ".hosts"
OFFICE_SERVER = [sys.executable, str(Path(__file__).with_name("office_server.py"))]
# Taken at collection, before each test gets a scratch HOME: installers need the user's registry settings.
_INSTALLER_ENV = dict(os.environ)


def program(name):
    """The path of a program that a test needs. Without it the test skips, or in CI fails."""
    path = shutil.which(name)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not on PATH")
    return path


def npm_host(*packages):
    """Install pinned packages, such as `opencode-ai@1.19.5`, once. Returns the folder of their commands."""
    npm = program("npm")
    folder = _install(packages, lambda folder: [[npm, "install", "--prefix", folder, *packages]])
    return folder / "node_modules" / ".bin"


def conda_host(*packages):
    """Install packages from conda-forge, such as `nodejs=22`, once. Returns the folder of their commands."""
    create = [program("micromamba"), "create", "--yes", "--override-channels", "--channel=conda-forge"]
    return (
        _install(packages, lambda folder: [[*create, "--prefix", folder / "env", *packages]]) / "env" / "bin"
    )


def pypi_host(*requirements, python=sys.executable):
    """Make a virtual environment with these `pip install` arguments, once. Returns its folder of commands."""

    def scripts(folder):
        return Path(sysconfig.get_path("scripts", "venv", {"base": str(folder)}))

    def commands(folder):
        return [
            [python, "-m", "venv", folder],
            [scripts(folder) / "python", "-m", "pip", "install", *requirements],
        ]

    return scripts(_install(requirements, commands))


def _install(packages, commands):
    folder = HOSTS / re.sub(r"[^\w.]+", "-", packages[0]).strip("-")
    stamp, wanted = folder / "installed.txt", "\n".join(map(str, packages))
    HOSTS.mkdir(exist_ok=True)
    with FileLock(f"{folder}.lock"), package_registries():
        if not stamp.is_file() or stamp.read_text() != wanted:
            folder.mkdir(exist_ok=True)
            for command in commands(folder):
                done = subprocess.run(command, env=_INSTALLER_ENV, capture_output=True, text=True)
                if done.returncode:
                    pytest.fail(f"cannot install {packages[0]}:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
            stamp.write_text(wanted)
    return folder


def host_env(home, *folders, **extra):
    """An environment with nothing of the user's in it. `folders` go first on PATH, then this Python's."""
    home = Path(home)
    path = [*map(str, folders), sysconfig.get_path("scripts"), os.environ["PATH"]]
    env = {name: os.environ[name] for name in ("SYSTEMROOT", "COMSPEC", "PATHEXT") if name in os.environ}
    for name in ("CONFIG", "DATA", "CACHE", "STATE"):
        env[f"XDG_{name}_HOME"] = str(home / name.lower())
    (home / "tmp").mkdir(parents=True, exist_ok=True)
    return env | {
        "PATH": os.pathsep.join(path),
        "HOME": str(home),
        "USERPROFILE": str(home),
        "TMPDIR": str(home / "tmp"),
        "DOST_HOME": str(home / "dost"),
        "LANG": "C.UTF-8",
        "NO_COLOR": "1",
        "HF_HUB_OFFLINE": "1",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
        **extra,
    }


def run_host(command, env, cwd, timeout=240):
    """Run a host to its end with stdin closed. A non-zero exit fails the test, with the host's output."""
    done = subprocess.run(
        command,
        env=env | {"PWD": str(cwd)},
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        timeout=timeout,
    )
    assert done.returncode == 0, f"exit {done.returncode}\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
    return done
