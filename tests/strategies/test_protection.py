import pytest

from dost_plugin import DostError
from tests.support.chats import balanced, compress, dcp, folded, read, source

PLAN = source("plan")


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("read", {"path": "/proj/docs/plan.md"}),
        ("Read", {"file_path": "C:\\proj\\docs\\plan.md"}),
        ("read", {"filePath": "docs/plan.md"}),
        ("read_multiple_files", {"paths": ["a.md", "docs/plan.md"]}),
        ("bash", {"command": "cat docs/plan.md | head -50"}),
        ("bash", {"command": "type C:\\proj\\docs\\plan.md"}),
        ("bash", {"command": "Get-Content docs\\plan.md"}),
    ],
)
def test_an_old_read_of_a_protected_path_stays_with_either_slash(tool, arguments):
    chat = balanced(protect={"files": ["**/docs/plan.md"]}).call(tool, arguments, PLAN)
    assert folded(chat).results[0].startswith(PLAN)


def test_a_protected_tool_is_neither_deduplicated_nor_compressed():
    chat = dcp(protect={"tools": ["JIRA_*"]}).call("jira_get", {}, PLAN).call("jira_get", {}, PLAN)
    read(chat, "cart")
    assert compress(chat, "m2", "m4").startswith("Compressed")
    text = chat.send().text
    assert text.count(PLAN) == 2 and source("cart") not in text


@pytest.mark.parametrize(
    ("tool", "key"), [("TodoWrite", "todos"), ("todowrite", "todos"), ("update_plan", "plan")]
)
def test_only_the_current_to_do_list_stays(tool, key):
    chat = balanced()
    for item in ("Old item", "New item"):
        chat.call(tool, {key: [{"content": item, "status": "pending"}]}, f"Saved {item}")
    results = "".join(folded(chat).results)
    assert "Saved New item" in results and "Saved Old item" not in results


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [("skill", {"name": "release"}), ("read", {"path": ".agents/release/SKILL.md"}), ("ExitPlanMode", {})],
)
def test_skills_and_plans_stay_by_default(tool, arguments):
    assert folded(balanced().call(tool, arguments, PLAN)).results[0].startswith(PLAN)


def test_only_the_latest_version_of_a_plan_stays_with_the_edits_since():
    chat = balanced(digest={})
    for n in range(10):
        chat.call("write", {"path": "docs/plans/auth.md", "content": f"Version {n}.\n{PLAN}"}, "Wrote it.")
    chat.call(
        "edit", {"path": "/app/docs/plans/auth.md", "oldString": "_1 ", "newString": "_one "}, "Edited."
    )
    text = folded(chat).text
    assert [n for n in range(10) if f"Version {n}." in text] == [9] and '"_one "' in text


@pytest.mark.parametrize(
    ("pattern", "tool", "arguments"),
    [
        ("Bash(terraform *)", "Bash", {"command": "terraform plan"}),
        ("Bash(terraform *)", "bash", {"command": "cd infra && TF_LOG=info terraform plan | tee out"}),
        ("Bash(terraform *)", "exec_command", {"cmd": "terraform"}),
        ("Bash(terraform *)", "shell", {"command": ["bash", "-lc", "cd infra; terraform plan"]}),
        ("bash(Terraform plan:*)", "Bash", {"command": "terraform plan -out=a"}),
        ("Read(docs/*.md)", "Read", {"file_path": "/proj/docs/plan.md"}),
        ("WebFetch(*example.com/*)", "webfetch", {"url": "https://example.com/spec"}),
    ],
)
def test_a_pattern_protects_the_calls_that_it_names(pattern, tool, arguments):
    chat = balanced(protect={"tools": [pattern]}).call(tool, arguments, PLAN)
    assert folded(chat).results[0].startswith(PLAN)


@pytest.mark.parametrize("command", ["ls terraform", "terraformer import", "echo terraform plan"])
def test_a_pattern_protects_no_other_command(command):
    chat = balanced(protect={"tools": ["Bash(terraform *)"]}).call("bash", {"command": command}, PLAN)
    assert not any(result.startswith(PLAN) for result in folded(chat).results)


def test_a_pattern_with_an_open_parenthesis_is_refused():
    with pytest.raises(DostError, match=r"Bash\(terraform \*\)"):
        balanced(protect={"tools": ["Bash(make"]})
