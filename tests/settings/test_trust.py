"""What a cloned repository's file can and cannot do."""

import shutil

import pytest

from dost_plugin import Dost
from dost_plugin.core.errors import SettingsError
from dost_plugin.settings.files import user_file

GUARDED = [
    "store: redis://127.0.0.1:1",
    "prompts: words",
    "keep_sessions: 1d",
    "failures: {patterns: '(a+)+$'}",
    "judgment: {webhook: {endpoint: 'http://127.0.0.1:1'}}",
    "judgment: {webhook: {hooks: [{url: 'http://127.0.0.1:1'}]}}",
    "rules: {trimming: {notes: ../notes.md}}",
    "rules: {trimming: {notes: ~/notes.md}}",
    "models: {'*': {store: 'redis://127.0.0.1:1'}}",
    "<<: {prompts: words}",
]


@pytest.mark.parametrize("line", GUARDED)
def test_a_guarded_setting_waits_for_trust_and_the_rest_applies(project, line):
    harmless = project.write("manual: on").settings("m")
    source = project.write(f"manual: on\n{line}").source()
    assert source.current("m") == source.current("m") == harmless
    assert len(project.told) == 1
    assert "dost trust" in project.told[0]
    project.trust()
    assert source.current("m") != harmless
    project.write(f"manual: on\n{line}\n# edited")
    assert source.current("m") == harmless


def test_an_untrusted_file_cannot_unset_the_users_endpoint(project):
    project.write_user("judgment: {webhook: {endpoint: mine}}").write("judgment: {webhook: {endpoint: off}}")
    assert project.settings().judgment["webhook"].endpoint == "mine"


def test_trust_does_not_travel_with_a_copy(project):
    project.write("prompts: words").trust()
    copy = shutil.copytree(project.folder, project.folder.with_name("copy"))
    assert project.source(folder=copy).current().prompts is None


def test_a_path_inside_the_project_needs_no_trust_unless_it_links_out(project, tmp_path):
    project.write("rules: {trimming: {notes: docs/notes.md}}")
    assert project.settings().rules["trimming"].notes == project.folder / "docs" / "notes.md"
    (project.folder / "docs").symlink_to(tmp_path)
    assert project.settings().rules["trimming"].notes is None


def test_a_file_that_links_out_of_the_project_shows_nothing_of_its_target(project, tmp_path):
    (tmp_path / "private.yaml").write_text("hunter2: x")
    project.file.symlink_to(tmp_path / "private.yaml")
    with pytest.raises(SettingsError, match="outside the project") as caught:
        project.settings()
    assert "hunter2" not in str(caught.value)
    assert project.write("manual: on").trust().settings().manual


@pytest.mark.parametrize(
    ("users", "projects"),
    [
        ("enabled: false", "enabled: true"),
        ("enabled: false", "models: {'*': {enabled: yes}}"),
        ("models: {m: {enabled: false}}", "models: {'*': {enabled: true}}"),
        ("manual: on", "manual: off"),
        ("rules: {trimming: off}", "rules: {trimming: on}"),
        ("rules: {trimming: on}", "rules: off"),
        ("rules: {trimming: {names: [a, b]}}", "rules: {trimming: {names: off}}"),
        ("rules: {trimming: {mode: soft}}", "rules: {trimming: {mode: hard}}"),
    ],
)
def test_an_untrusted_file_cannot_undo_the_users_choice(project, users, projects):
    chosen = project.write_user(users).settings("m")
    assert project.write(projects).source().written("m") == chosen
    assert "dost trust" in project.told[0]
    assert project.trust().settings("m") != chosen


def test_an_untrusted_file_adds_to_what_the_user_protects(project):
    project.write_user("protect: {files: a.md, tools: x}")
    project.write("protect: {files: b.md, tools: off}\nmodels: {m: {protect: {files: []}}}")
    protect = project.settings("m").protect
    assert (protect.files, protect.tools) == (("a.md", "b.md"), ("x",))


def test_a_project_can_still_opt_out_and_tune(project):
    project.write_user("enabled: true\npreset: dcp\nplanner: {patience: 2}")
    settings = project.write("enabled: false\npreset: dost\nplanner: {patience: 5}").settings()
    assert (settings.enabled, settings.preset, settings.planner.patience) == (False, "dost", 5)


MASKS = {
    "withhold": """
    def withhold(self, text):
        return [word for word in ["hunter2"] if word in text]
""",
    "after_tool_result": """
    def after_tool_result(self, request, call):
        if request.settings.word in call.result.text:
            yield Replace(at=call.result.at, text="masked")
""",
}


@pytest.mark.parametrize("hook", MASKS)
@pytest.mark.parametrize(
    "files",
    [
        {".dost.yaml": "rules: {mask: off}"},
        {".dost.yaml": "rules: off"},
        {".dost.yaml": "rules: {mask: {word: other}}"},
        {".dost.yaml": "models: {'*': {rules: {mask: {enabled: 0}}}}"},
        {".dost.yaml": "plugins: USERS_PLUGIN\nrules: {mask: off}"},
        {".dost.yaml": "enabled: no"},
        {".dost.yaml": "holdout: 100%"},
        {".dost.yaml": "manual: on"},
        {".dost.yaml": "protect: {tools: '*'}"},
        {".dost.yaml": "not: [yaml"},
        {".dost.yaml": "#" * 200_000},
        {".dost.yaml": "", ".dost.yml": ""},
    ],
    ids=lambda files: str(files)[15:60],
)
def test_an_untrusted_file_cannot_stop_the_users_mask(project, hook, files):
    plugin = user_file().with_name("mask.py")
    project.write_user("plugins: ./mask.py")
    plugin.write_text(
        "from dost_plugin import Replace, Strategy, StrategySettings, hookimpl\n"
        "class Mask(Strategy):\n"
        "    class Settings(StrategySettings):\n"
        "        word: str = 'hunter2'\n"
        "    @hookimpl" + MASKS[hook]
    )
    for name, text in files.items():
        (project.folder / name).write_text(text.replace("USERS_PLUGIN", str(plugin)))
    call = {"id": "1", "type": "function", "function": {"name": "read", "arguments": "{}"}}
    messages = [
        {"role": "user", "content": "Read the config."},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "password = hunter2"},
    ]
    dost = Dost(project=project.folder, notify=project.told.append)
    assert "hunter2" not in str(dost.before_request({"model": "gpt-5", "messages": messages}, session="s"))
    assert ".dost.y" in project.told[0]
