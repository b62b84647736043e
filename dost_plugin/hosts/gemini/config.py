"""Reads Gemini CLI's settings and `.env` files as it does, to know where its requests would go."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dotenv import dotenv_values

from dost_plugin.hosts.editing.config_file import ConfigFile
from dost_plugin.hosts.launch.wiring import reading

_SYSTEM_FOLDERS = {"darwin": "/Library/Application Support/GeminiCli", "win32": r"C:\ProgramData\gemini-cli"}
_GOOGLE_LOGINS = ("oauth-personal", "compute-default-credentials", "cloud-shell")
# In a folder that is not trusted, a `.env` file can set only these.
_UNTRUSTED_VARIABLES = ("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION")


def home() -> Path:
    """Return the folder of the user's own settings."""
    return Path(os.environ.get("GEMINI_CLI_HOME") or Path.home()).absolute() / ".gemini"


def system_files() -> tuple[Path, Path]:
    """Return an administrator's two files: the defaults, and the settings that override the user's."""
    folder = Path(_SYSTEM_FOLDERS.get(sys.platform, "/etc/gemini-cli"))
    settings = Path(os.environ.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or folder / "settings.json")
    defaults = os.environ.get("GEMINI_CLI_SYSTEM_DEFAULTS_PATH") or settings.with_name("system-defaults.json")
    return Path(defaults), settings


@dataclass
class Config:
    """What Gemini CLI would work with, if it were started in some folder."""

    files: list[ConfigFile]
    """The settings files in force. A later one overrides those before it."""
    folder: Path
    args: Sequence[str]
    is_trusted: bool | None = None
    """None if the user has not yet decided, and so will be asked."""

    @staticmethod
    def load(folder: Path | None = None, args: Sequence[str] = ()) -> "Config":
        defaults, system = system_files()
        files = [ConfigFile(path) for path in (defaults, home() / "settings.json", system)]
        config = Config(files, folder or Path.cwd(), args)
        config.is_trusted = config._trust()
        if config.is_trusted:
            files.insert(2, ConfigFile(config.folder / ".gemini" / "settings.json"))
        return config

    def get(self, *keys: str) -> Any:
        values = (file.get(*keys) for file in reversed(self.files))
        return next((value for value in values if value is not None), None)

    def env_file(self, *, trusted: bool) -> Path | None:
        """Return the one `.env` file that is read: the nearest, or else the user's own."""
        ignores_local = self.get("advanced", "ignoreLocalEnv") or "--ignore-env" in self.args
        user = home().parent
        for folder in (self.folder, *self.folder.parents, user):
            if trusted and (folder / ".gemini" / ".env").is_file():
                return folder / ".gemini" / ".env"
            if (folder == user or not ignores_local) and (folder / ".env").is_file():
                return folder / ".env"
        return None

    def environment(self, *, trusted: bool | None = None) -> dict[str, str]:
        """Return the variables that it has once it has read its `.env` file. The shell's own come first."""
        trusted = bool(self.is_trusted) if trusted is None else trusted
        file = self.env_file(trusted=trusted)
        if file is None:
            return dict(os.environ)
        with reading(file):
            values = dotenv_values(file, interpolate=False, encoding="utf-8-sig")
        excluded = [] if ".gemini" in str(file) else self.get("advanced", "excludedEnvVars") or []
        loaded = {
            name: value or ""
            for name, value in values.items()
            if name not in excluded and (trusted or name in _UNTRUSTED_VARIABLES)
        }
        return loaded | dict(os.environ)

    def auth_type(self) -> str:
        """Return how it signs in: as the settings say, or else as the environment suggests."""
        if selected := self.get("security", "auth", "selectedType"):
            return str(selected)
        env = self.environment()
        if env.get("GOOGLE_GENAI_USE_GCA") == "true":
            return "oauth-personal"
        if env.get("GOOGLE_GENAI_USE_VERTEXAI") == "true":
            return "vertex-ai"
        if env.get("GOOGLE_GEMINI_BASE_URL"):
            return "gateway"
        return "gemini-api-key" if env.get("GEMINI_API_KEY") else ""

    def uses_google_login(self) -> bool:
        return self.auth_type() in _GOOGLE_LOGINS

    def is_sandboxed(self) -> bool:
        """Say whether the whole program moves into a sandbox, from which loopback is out of reach."""
        if chosen := self.environment().get("GEMINI_SANDBOX", "").strip().lower():
            return chosen not in ("0", "false")
        for arg in reversed(self.args):
            if arg.partition("=")[0] in ("-s", "--sandbox", "--no-sandbox"):
                return arg != "--no-sandbox" and not arg.endswith("=false")
        setting = self.get("tools", "sandbox")
        return bool(setting.get("enabled") if isinstance(setting, dict) else setting)

    def _trust(self) -> bool | None:
        stated = os.environ.get("GEMINI_CLI_TRUST_WORKSPACE")
        if stated == "false" or os.environ.get("GEMINI_RESTRICTED_MODE") == "true":
            return False
        if stated == "true" or self.get("security", "folderTrust", "enabled") is False:
            return True
        rules_file = os.environ.get("GEMINI_CLI_TRUSTED_FOLDERS_PATH") or home() / "trustedFolders.json"
        rules = ConfigFile(Path(rules_file)).get()
        for path in sorted(rules, key=len, reverse=True):  # The longest rule that applies decides.
            covered = Path(path).parent if rules[path] == "TRUST_PARENT" else Path(path)
            if self.folder.resolve().is_relative_to(covered.resolve()):
                return rules[path] in ("TRUST_FOLDER", "TRUST_PARENT")
        return None
