"""`dost config check`, `dost init`, `dost trust`, and the generated files."""

import json
import re
from pathlib import Path
from typing import get_args

import jsonschema
import pytest
import yaml
from click.testing import CliRunner

from docs.make_settings import default_yaml, generated
from dost_plugin.cli import main
from dost_plugin.engine.plugins import Plugins
from dost_plugin.settings import paths
from dost_plugin.settings.display import redacted
from dost_plugin.settings.fields import tree
from dost_plugin.settings.files import user_file
from dost_plugin.settings.json_schema import json_schema
from dost_plugin.settings.presets import PRESETS
from dost_plugin.settings.schema import Settings

CHECKOUT = Path(__file__).parents[2]


def dost(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def checked(*arguments):
    result = dost("config", "check", "--json", *arguments)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_check_shows_each_origin(project):
    project.write_user("preset: dcp").write("# mine\nmanual: on\nmodels:\n  q*:\n    model: {window: 32k}")
    settings = checked("--model", "qwen")["settings"]
    assert settings["toasts"] == {"value": True, "origin": "default"}
    assert settings["planner.timing"]["origin"].startswith("preset dcp:")
    assert settings["preset"]["origin"] == f"{user_file()}:1"
    assert settings["manual"] == {"value": True, "origin": f"{project.file}:2"}
    assert settings["model.window"] == {"value": 32000, "origin": f"{project.file}:5"}
    text = dost("config", "check", "--changed", "--model", "qwen").output
    assert re.search(r"model\.window: 32k +# .*\.dost\.yaml:5", text)
    assert "toasts" not in text


def test_check_shows_the_off_switch(project, monkeypatch):
    monkeypatch.setenv("DOST_DISABLED", "1")
    assert checked()["settings"]["enabled"] == {"value": False, "origin": "DOST_DISABLED"}


@pytest.mark.parametrize("name", ["purge_erors", "purge-errors", "error_purger"])
def test_check_fails_on_a_mistake(project, name):
    project.write(f"rules:\n  {name}: off")
    result = dost("config", "check")
    assert result.exit_code == 1
    assert re.search(rf"\.dost\.yaml:2: rules\.{name}: .*purge_errors", result.output)


def test_trust_lists_what_it_allows_without_the_password(project):
    project.write("store: redis://me:hunter2@127.0.0.1:1/0")
    assert checked()["untrusted"] == ["store"]
    assert "store: 'redis://***@127.0.0.1:1/0'" in dost("trust").output
    assert checked()["settings"]["store"]["value"] == "redis://***@127.0.0.1:1/0"
    assert "hunter2" not in dost("config", "check").output
    dost("trust", "--revoke")
    assert checked()["untrusted"] == ["store"]


def test_trust_refuses_a_missing_or_wrong_file(project):
    assert "no .dost.yaml" in dost("trust").output
    project.write("failures: {patterns: '('}")
    assert dost("trust").exit_code == 1
    assert checked()["untrusted"] == ["failures.patterns"]


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        ("redis://:p@ss@host.test/0", "redis://***@host.test/0"),
        ("redis://:pa/ss@host.test", "redis://***@host.test"),
        ("https://host.test/v1?key=abc&v=2", "https://host.test/v1?key=***&v=***"),
        ("https://real.test:443/@decoy.test", "https://real.test:443/@decoy.test"),
        ("https://a:b@real.test/@decoy.test", "https://***@real.test/@decoy.test"),
        ({"api_key": "abc", "max_tokens": "5k"}, {"api_key": "***", "max_tokens": "5k"}),
    ],
)
def test_secrets_are_masked_and_hosts_are_not(value, shown):
    assert redacted(value) == shown


@pytest.mark.parametrize("flags", [(), ("--global",)])
def test_init_changes_no_setting_and_overwrites_nothing(project, flags):
    before, path = checked()["settings"], user_file() if flags else project.file
    assert dost("init", *flags).exit_code == 0
    assert checked()["settings"] == before
    assert (str(paths.CONFIG) in path.read_text()) == bool(flags)  # a project's file gets committed
    path.write_text("manual: on")
    assert dost("init", *flags).exit_code == 1
    assert path.read_text() == "manual: on"


def test_the_examples_in_the_starter_file_and_the_docs_work(project):
    dost("init")
    starter = re.sub(r"(?m)^# (?=\w+:(?: \w+)?$| )", "", project.file.read_text())
    documented = re.search(r"(?s)```yaml\n(.*?)```", (CHECKOUT / "docs" / "settings.md").read_text("utf-8"))[
        1
    ]
    for text in (starter, documented):
        project.write(text)
        settings = checked("--model", "qwen3")["settings"]
        assert settings["model.window"]["value"] == 32000
        assert settings["rules.purge_errors.enabled"]["value"] is False
        jsonschema.validate(yaml.safe_load(text), json.loads(dost("config", "schema").output))


def test_the_generated_files_are_current():
    for path, text in generated().items():
        assert path.read_text(encoding="utf-8") == text, "run docs/make_settings.py"


@pytest.mark.parametrize("built_in", [True, False])
def test_default_yaml_reads_back_as_the_defaults_and_fits_the_schema(project, built_in):
    if built_in:
        project.strategies = Plugins().sections()
    defaults, root = project.settings(), tree(project.strategies)
    text = default_yaml(root)
    assert project.write(text).trust().settings() == defaults
    jsonschema.validate(yaml.safe_load(text), json.loads(json_schema(root)))


@pytest.mark.parametrize(
    "wrong", [{"manul": True}, {"preset": "x"}, {"models": {"a": {"protect": {"file": []}}}}]
)
def test_the_schema_rejects_mistakes(project, wrong):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(wrong, json.loads(json_schema(tree(project.strategies))))


@pytest.mark.parametrize("preset", sorted((paths.CONFIG / "presets").iterdir()), ids=lambda path: path.stem)
def test_every_line_of_a_preset_is_a_known_setting(project, preset):
    assert checked(str(preset))["files"] == [str(preset)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("preset: dcp\nplanner: {patience: 9}", ":2: planner.patience: .*planner.timing is immediate"),
        ("manual: on\nplanner: {risk: 1%}", ":2: planner.risk: .*manual is true"),
        ("rules: {fold: {enabled: off, raw_steps: 9}}", "rules.fold.raw_steps: .*rules.fold is off"),
        ("toasts: on\nmodels: {q*: {toasts: off}}", r":1: toasts: .*\.dost\.yaml:2 sets it too"),
    ],
)
def test_check_says_which_setting_overrides_another(project, text, expected):
    project.write(text)
    (message,) = checked("--model", "qwen")["overridden"]
    assert re.search(expected, message)
    assert message in dost("config", "check", "--model", "qwen").output


def test_check_says_nothing_of_settings_that_count(project):
    project.write_user("protect: {files: a.md}").write("planner: {patience: 9}\nprotect: {files: b.md}")
    assert checked()["overridden"] == []


def test_every_preset_has_a_file_and_a_sentence():
    files = {path.stem for path in (paths.CONFIG / "presets").iterdir()}
    assert files == set(PRESETS) == set(get_args(Settings.model_fields["preset"].annotation))
