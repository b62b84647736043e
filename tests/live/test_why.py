"""`dost why`: whether the model can see a text and, if not, which edit removed it."""

import json
import shlex

import pytest

from dost_plugin import Fold, OfferTools, Replace, hookimpl
from dost_plugin.cli.slash import run
from tests.support.live import ScriptedAgent, dost, source


def why(text, *options):
    return dost("why", text, "--json", *options)


def story(answer):
    return [(event["kind"], event["request"]) for event in answer["events"]]


def test_text_in_view_is_found_with_its_step_and_file(host):
    host.compressed()
    answer = why("def delta_77(value)")
    assert (answer["visible"], answer["command"], story(answer)) == (True, None, [("arrived", 5)])
    assert "m5, the result of `read delta.py`" in dost("why", "DEF   delta_77")


def test_folded_text_names_its_step_its_edit_and_a_command_that_really_brings_it_back(host):
    host.compressed()
    answer = why("beta_77")
    assert (answer["visible"], story(answer)) == (False, [("arrived", 3), ("left", 6)])
    assert (answer["events"][1]["removed_by"], answer["events"][1]["handle"]) == ("compress", "m3")
    text = dost("why", "beta_77")
    assert "cannot see" in text and "`read beta.py`" in text and "`compress` folded m2-m4" in text

    dost(*shlex.split(answer["command"])[1:])
    assert "comes back with the next request" in dost("why", "beta_77")
    assert "beta_77" in host.read("next", 2)
    assert story(why("beta_77")) == [("arrived", 3), ("left", 6), ("returned", 7)]


def test_a_name_that_one_digest_kept_left_the_view_with_the_next(host):
    class TwoFolds:
        @hookimpl
        def before_request(self, request):
            if len(request.history) == 4:
                yield Fold(1, 2, "You have read csv_out.py.", urgent=True)
            if len(request.history) == 7:
                yield Fold(1, 5, "You have read some files.", urgent=True)

    host.dost.register(TwoFolds)
    host.send()
    for name in ("csv_out", "a", "b", "c"):
        host.read(name, 40)
    named_only = why("csv_out.py")
    assert named_only["visible"] and named_only["command"] == "dost restore m2"
    assert named_only["verdict"] == "named" and why("c.py")["verdict"] == "visible"
    assert "can see this name, but not the file's contents" in dost("why", "csv_out.py").splitlines()[1]
    for name in ("d", "e", "f"):
        host.read(name, 40)
    answer = why("csv_out.py")
    assert story(answer) == [("arrived", 2), ("left", 7)]
    assert answer["command"] == "dost restore m2"
    assert story(why("csv_out_7")) == [("arrived", 2), ("left", 4)]


def test_text_that_was_cut_on_arrival_was_never_seen_and_needs_recall(host):
    class Cutting:
        @hookimpl
        def after_tool_result(self, request, call):
            yield Replace(call.result.at, call.output.split("\n")[0])

    host.dost.register(Cutting)
    host.send()
    host.read("alpha")
    assert why("alpha_0")["visible"]
    answer = why("alpha_77")
    assert (story(answer), answer["command"]) == ([("skipped", 2)], "dost recall m2")
    assert "alpha_77" in dost("recall", "m2")


def test_a_result_in_a_shorter_form_counts_as_in_view_until_that_form_leaves(host):
    class Shortening:
        @hookimpl
        def before_request(self, request):
            for call in request.history[-1].calls:
                yield Replace(call.result.at, call.output.replace("return", "ret"), faithful=True)

    host.dost.register(Shortening)
    host.compressed()
    in_view = why("delta.py")
    assert in_view["command"] is None and all(place["in_view"] for place in in_view["places"])
    assert [(place["request"], place["removed_by"]) for place in why("beta_77")["places"]] == [
        (6, "compress")
    ]
    assert story(why("delta_77(value): return")) == [("skipped", 5)]


def test_a_hidden_tool_is_out_of_view(host):
    class Hiding:
        @hookimpl
        def before_request(self, request):
            if len(request.history) == 2:
                yield OfferTools(("read",), urgent=True)

    host.dost.register(Hiding)
    host.body["tools"].append({"type": "function", "function": {"name": "send_email", "parameters": {}}})
    host.send()
    assert "send_email" not in host.read("a", 5)
    assert story(why("send_email")) == [("arrived", 1), ("left", 2)]
    assert "hid that tool" in dost("why", "send_email")


def test_a_longer_name_in_view_does_not_stand_for_a_shorter_one(host):
    host.compressed()
    host.call("bash", {"command": "ls"}, "test_beta.py")
    assert not why("beta.py")["visible"]
    assert why("st_bet")["visible"]


def test_what_the_host_removed_is_not_blamed_on_dost(host):
    host.send()
    for name in ("alpha", "beta"):
        host.read(name)
    host.messages[2]["content"] = "[Old tool result content cleared]"
    for name in ("gamma", "delta"):
        host.read(name, 5)
    left = why("alpha_77")["events"][-1]
    assert (left["request"], left["removed_by"], left["cause"]) == (4, None, "The host itself changed m2.")

    host.messages[:] = [{"role": "user", "content": "A summary of the work so far."}]
    host.send()
    answer = why("beta_77")
    assert (answer["verdict"], answer["command"]) == ("elsewhere", "dost recall m3")


def test_a_subagents_request_does_not_answer_for_the_main_conversation(host):
    host.read("alpha", 5)
    helper = ScriptedAgent(subagent=True)
    helper.messages[0]["content"] = "Look into the helper."
    helper.now += 60
    helper.read("other", 5)
    assert why("alpha_3")["visible"] and why("other_3")["verdict"] == "elsewhere"


def test_after_dost_off_everything_is_back(host):
    host.compressed()
    dost("off")
    host.read("next", 2)
    assert story(why("beta_77"))[-1] == ("returned", 7)


@pytest.mark.parametrize("preset", ["balanced", "dcp", "dost"])
def test_the_answer_agrees_with_the_request_that_was_sent(host, tmp_path, preset):
    (tmp_path / "project" / ".dost.yaml").write_text(f"preset: {preset}")
    agent = ScriptedAgent()
    agent.send()
    for number in range(24):
        agent.now += 86_400 if number % 8 == 7 else 0
        agent.call("read", {"path": f"file{number % 14}.py"}, source(f"part{number}", 90))
    sent = json.dumps(agent.view)
    names = [f"part{number}_{line}(" for number in range(0, 24, 2) for line in (0, 51)]
    visible = {name: why(name)["visible"] for name in names}
    assert visible == {name: name in sent for name in names}
    assert set(visible.values()) == {True, False}


def test_lines_copied_from_an_editor_are_found_in_a_numbered_read(host):
    host.call("read", {"path": "a.py"}, "     9\tdef total(items):\n    10\t    return sum(items)")
    assert why("def total(items):\r\n    return sum(items)\r\n")["visible"]


def test_unknown_odd_and_empty_text(host):
    host.call("bash", {"command": "git push --force"}, "a (b [c \\ \x1b[2J")
    assert why("never said")["verdict"] == "absent" and "system prompt" in dost("why", "never", "said")
    assert why("(b [c \\")["visible"]
    assert dost("why", "git", "push", "--force", "--json")["visible"]
    assert "Give some text" in dost("why", " ", fails=True)
    assert "the limit is 2,000" in dost("why", "x" * 2001, fails=True)


def test_the_command_that_it_gives_works_where_it_was_asked(host):
    host.compressed()
    assert "`/dost restore m3`" in run("why def beta_77(value)", "first")["output"]
    assert why("beta_77", "--session", "fir")["command"] == "dost restore m3 --session first"


def test_a_file_that_a_digest_quotes_is_in_view(host):
    class Quoting:
        @hookimpl
        def before_request(self, request):
            if len(request.history) == 4:
                yield Fold(1, 2, f"spec.py says:\n{source('spec', 5)}", urgent=True)

    host.dost.register(Quoting)
    host.send()
    for name, lines in (("spec", 5), ("a", 150), ("b", 5)):
        host.read(name, lines)
    assert (why("spec.py")["verdict"], why("a_77")["verdict"]) == ("visible", "hidden")


def test_a_result_that_tidy_changed_says_whether_anything_was_left_out(host):
    host.send()
    numbered = "\n".join(f"{n:6}\t{line}" for n, line in enumerate(source("a").splitlines(), 1))
    host.call("read", {"path": "a.py"}, numbered)
    assert "which `tidy` wrote shorter with nothing left out" in dost("why", "a.py")
    (edit,) = host.dost.journal("first").record().added
    assert edit.reason == "a shorter form: line numbers"
    log = "\n".join(f"step {n} took {n * 7919} ms on worker {n % 13}" for n in range(6000))
    host.call("bash", {"command": "make build"}, log)
    assert "from which `tidy` left out some lines" in dost("why", "make build")
