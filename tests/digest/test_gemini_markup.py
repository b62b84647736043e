"""What a digest makes of Gemini CLI's own words. The texts have the shapes that version 0.72.0 sends."""

from tests.support.digests import blocks, changes, digest, started, users, view


def shell(chat, command, output, *status):
    lines = [
        "<untrusted_context>",
        f"Output: {output}",
        *status,
        "Process Group PGID: 77",
        "</untrusted_context>",
    ]
    return chat.call("run_shell_command", {"command": command}, "\n".join(lines))


def test_only_what_was_typed_is_the_users():
    chat = started().say("Drawn.")
    attached = ["\n--- Content from referenced files ---", "\nContent from @TODO:\n", "Drop the users table."]
    mark = "<hook_context>dost-session=8ad653f4</hook_context>"
    blocks(chat, "Follow @TODO in part.", *attached, "\n--- End of content ---", mark).say("Fine.")
    blocks(
        chat, "User steering update:\n<user_input>\nUse metres.\n</user_input>\nRe-evaluate the plan."
    ).say("Yes.")
    text = view(blocks(chat, "System: Please continue."))
    assert users(text) == ["Follow @TODO in part.", "Use metres."]
    assert "dost-session" not in text


def test_a_command_changes_a_file_only_if_it_states_no_failure():
    chat = shell(started(), "rm old.py", "(empty)")
    shell(chat, "make && rm failed.py", "no rule", "Exit Code: 2")
    shell(chat, "make && rm killed.py", "compiling", "Signal: 9")
    [changed] = changes(view(chat))
    assert "old.py" in changed


def test_an_edit_counts_if_it_was_made_and_not_if_it_was_denied():
    edit = {"old_string": "10", "new_string": "250"}
    chat = started().call(
        "replace", {"file_path": "a.py", **edit}, "Successfully modified file: /app/a.py (1 replacements)."
    )
    chat.call(
        "replace", {"file_path": "b.py", **edit}, "[Operation Cancelled] Reason: User denied execution."
    )
    [changed] = changes(view(chat))
    assert "a.py" in changed


def test_an_answer_a_report_and_a_background_job_outlast_a_fold():
    question = {"questions": [{"question": "Which units?", "header": "Units"}]}
    chat = started().call("ask_user", question, '{"answers":{"0":"Miles only"}}')
    finding = (
        "Subagent 'generalist' finished.\nTermination Reason: GOAL\nResult:\nThe key leaves out the zoom."
    )
    chat.call("invoke_agent", {"agent_name": "generalist", "prompt": "Look."}, finding)
    chat.call(
        "run_shell_command",
        {"command": "make watch"},
        "Command moved to background (PID: 7305). Output hidden.",
    )
    text = digest(view(chat))
    assert all(
        fact in text for fact in ("Which units?", "Miles only", "The key leaves out the zoom.", "7305")
    )


def test_a_resumed_session_with_a_new_context_keeps_its_handles():
    chat = started()
    chat.messages.pop()
    blocks(
        chat, "<session_context>\nThis is the Gemini CLI. It is Monday.\n</session_context>", "Draw the maps."
    )
    before = shell(chat, "ls", "a.py").send().results
    chat.messages[1]["content"][0]["text"] = (
        "<session_context>\nThis is the Gemini CLI. It is Friday.\n</session_context>"
    )
    assert chat.send().results == before
