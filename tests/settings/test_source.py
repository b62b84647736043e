"""Layers, and following the files while a host runs."""

import os

import pytest

from dost_plugin.core.errors import SettingsError
from dost_plugin.settings.fields import StrategyInfo
from dost_plugin.settings.schema import StrategySettings
from tests.support.settings import Trimming


def test_each_layer_lies_over_the_one_before(project):
    project.write_user(
        "rules: {trimming: {limit: 1, steps: 1, share: 10%}}\n"
        "models: {claude-*: {rules: {trimming: {share: 30%}}}}"
    )
    project.write("rules: {trimming: {steps: 2, share: 20%}}")
    for model, share in [("", 0.2), ("gpt-5", 0.2), ("Claude-X", 0.3), ("anthropic/claude-x", 0.3)]:
        assert project.settings(model).rules["trimming"] == Trimming(limit=1, steps=2, share=share)


def test_a_model_section_chooses_a_preset_that_stays_below_the_files(project):
    project.write("planner: {patience: 3}\nmodels: {local-*: {preset: dcp}}")
    assert project.settings("gpt").planner.timing == "cheapest"
    assert project.settings("local-1").planner.timing == "immediate"
    project.write("planner: {timing: cheapest}\nmodels: {local-*: {preset: dcp}}")
    assert project.settings("local-1").planner.timing == "cheapest"


def test_switching_a_strategy_keeps_its_other_settings(project):
    project.write_user("rules: {trimming: {enabled: false, steps: 9}}").write("rules: {trimming: on}")
    project.trust()
    assert project.settings().rules["trimming"] == Trimming(steps=9)


def test_a_whole_tier_can_be_switched_off(project):
    settings = project.write("judgment: off").settings()
    assert (settings.judgment["webhook"].enabled, settings.rules["trimming"].enabled) == (False, True)


def test_the_project_file_is_found_from_below_but_not_past_the_repository(project):
    (project.folder.parent / ".dost.yaml").write_text("toasts: off")
    below = project.folder / "src" / "deep"
    below.mkdir(parents=True)
    source = project.source(folder=below)
    assert source.current().toasts
    project.write("manual: on")
    assert source.current().manual


def test_a_mapping_or_a_named_file_ignores_the_other_files(project, tmp_path):
    project.write_user("toasts: off").write("manual: on")
    (tmp_path / "own.yaml").write_text("prompts: words")
    for given, folder in [
        ({"prompts": "words"}, project.folder),
        (tmp_path / "own.yaml", tmp_path.resolve()),
    ]:
        settings = project.source(given).current()
        assert (settings.toasts, settings.manual, settings.prompts) == (True, False, folder / "words")


def test_a_mistake_in_what_was_passed_raises_at_once(project):
    with pytest.raises(SettingsError, match="did you mean trimming"):
        project.source({"rules": {"triming": False}})
    with pytest.raises(SettingsError, match=r"absent\.yaml"):
        project.source("absent.yaml")


def test_a_section_waits_for_its_strategy(project):
    source = project.source({"rules": {"redact": {"steps": 7}}})
    project.strategies["redact"] = StrategyInfo("rules", Trimming)
    assert source.current().rules["redact"].steps == 7
    assert project.told == []


def test_a_section_that_nobody_claims_is_reported_once(project):
    source = project.source({"rules": {"redact": {"steps": 7}}})
    assert source.current() is not None
    project.strategies["other"] = StrategyInfo("rules", StrategySettings)
    assert source.current().rules["other"].enabled
    assert len(project.told) == 1
    assert "rules.redact: no strategy" in project.told[0]


def test_the_same_object_until_a_save_even_one_that_keeps_size_and_time(project):
    source = project.write("planner: {patience: 1}").source()
    assert source.current() is source.current("any-model")
    before = project.file.stat()
    project.write("planner: {patience: 2}")
    os.utime(project.file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert source.current().planner.patience == 2
    project.file.unlink()
    assert source.current() == project.source({}).current()


def test_a_broken_file_is_reported_once_and_the_last_good_settings_stay(project):
    source = project.write("manual: on").source()
    good = source.current()
    project.write("manual: [")
    assert source.current() == source.current() == good
    project.strategies["late"] = StrategyInfo("rules", StrategySettings)
    assert source.current().manual
    assert source.current().rules["late"].enabled
    assert len(project.told) == 1
    assert "last good settings stay" in project.told[0]
    project.write("manual: off")
    assert not source.current().manual
    project.write("manual: [")
    source.current()
    assert len(project.told) == 2


def test_with_no_good_settings_requests_pass_through(project):
    source = project.write("manul: on").source()
    assert source.current() is source.current() is None
    assert len(project.told) == 1
    assert "pass through" in project.told[0]
    project.write("manual: on")
    assert source.current().manual


def test_the_off_switches(project, monkeypatch):
    source = project.write("models: {tiny: {enabled: off}}").source()
    assert source.current("tiny") is None
    monkeypatch.setenv("DOST_DISABLED", "0")
    assert source.current("large") is not None
    monkeypatch.setenv("DOST_DISABLED", "1")
    assert source.current("large") is None


def test_a_name_that_may_be_a_folder_resolves_against_its_file_only_when_it_starts_with_a_dot(project):
    for written, meant in [("./models/a", str(project.folder / "models" / "a")), ("maker/a", "maker/a")]:
        project.write(f"judgment: {{webhook: {{endpoint: {written}}}}}").trust()
        assert project.settings().judgment["webhook"].endpoint == meant


def test_a_model_name_with_brackets_matches_itself(project):
    assert project.write("models: {'opus[1m]': {manual: on}}").settings("opus[1m]").manual
