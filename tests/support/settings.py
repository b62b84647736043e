"""A project folder with settings files, and strategies that have every kind of setting."""

from pathlib import Path
from typing import Annotated, Literal

from dost_plugin.settings import paths
from dost_plugin.settings.fields import StrategyInfo
from dost_plugin.settings.files import Files, user_file
from dost_plugin.settings.schema import Section, StrategySettings
from dost_plugin.settings.source import SettingsSource
from dost_plugin.settings.values import NEEDS_TRUST, Duration, Pattern, Share, Tokens


class Hook(Section):
    url: Annotated[str, NEEDS_TRUST]


class Trimming(StrategySettings):
    """Trims things."""

    limit: Tokens = 8000
    share: Share = 0.5
    wait: Duration | None = 60
    steps: int = 4
    names: tuple[str, ...] = ("a",)
    mode: Literal["off", "soft", "hard"] = "soft"
    patterns: tuple[Pattern, ...] = ()
    notes: Path | None = None


class Webhook(StrategySettings):
    endpoint: Annotated[str | None, NEEDS_TRUST] = None
    api_key: str | None = None
    hooks: tuple[Hook, ...] = ()


class Project:
    def __init__(self, folder):
        self.folder = folder.resolve() / "project"
        (self.folder / ".git").mkdir(parents=True)
        self.file = self.folder / ".dost.yaml"
        self.strategies = {
            "trimming": StrategyInfo("rules", Trimming),
            "webhook": StrategyInfo("judgment", Webhook),
        }
        self.told = []

    def source(self, given=None, folder=None):
        return SettingsSource(
            given,
            project=folder or self.folder,
            home=paths.home(),
            strategies=lambda code: self.strategies,
            notify=self.told.append,
        )

    def write(self, text):
        self.file.write_bytes(text.encode() if isinstance(text, str) else text)
        return self

    def write_user(self, text):
        user_file().parent.mkdir(parents=True, exist_ok=True)
        user_file().write_text(text)
        return self

    def trust(self):
        files = Files(self.folder, paths.home())
        files.trust(files.project())
        return self

    def settings(self, model=""):
        return self.source().load().settings(model)
