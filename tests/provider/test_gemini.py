"""Google's `generateContent` format, against the strict test provider."""

import copy
import json
import re

import pytest

from dost_plugin import Dost, Replace, Strategy, hookimpl
from dost_plugin.providers.formats.gemini import SKIP_SIGNATURE
from dost_plugin.providers.refusals import says_too_long
from dost_plugin.providers.usage import Usage, read_usage
from tests.support.agent import MODELS, Agent, dumped, extends, image, source, tool
from tests.support.provider import Rejected, Rules, check
from tests.support.story import play

MODEL = MODELS["gemini"]
SEARCH = {"googleSearch": {}}


def snake_case(value):
    if isinstance(value, list):
        return [snake_case(item) for item in value]
    if isinstance(value, dict):
        return {re.sub("(?=[A-Z])", "_", key).lower(): snake_case(item) for key, item in value.items()}
    return value


def call(name, args=None, **fields):
    return {"functionCall": {"name": name, "args": args or {}, **fields}}


def result(name, response, **fields):
    return {"functionResponse": {"name": name, "response": response, **fields}}


def body_with(calls, results, **fields):
    calls[0]["thoughtSignature"] = SKIP_SIGNATURE
    contents = [
        {"role": "user", "parts": [{"text": "Go."}]},
        {"role": "model", "parts": calls},
        {"role": "user", "parts": results},
    ]
    return {"model": MODEL, "contents": contents, "tools": [tool("gemini", "read")], **fields}


def view_of(body, strategy=None):
    notices = []
    dost = Dost(notify=notices.append)
    if strategy:
        dost.register(strategy)
    view = dost.before_request(body, "gemini", "s")
    assert not notices
    check(view, "gemini")
    return view


def signatures(body):
    return re.findall(r'"thought_?[sS]ignature": "([^"]*)"', json.dumps(body))


@pytest.mark.parametrize("spell", [lambda body: body, snake_case], ids=["camelCase", "snake_case"])
def test_a_long_session_folds_with_its_signatures_and_the_model_can_recall(spell):
    agent = Agent("gemini").user("Find the limit.")
    plain_body = agent.body
    agent.body = lambda: spell(plain_body())
    agent.reads(20, thinking="Next.").step(("read", {"path": "a"}, "one"), ("read", {"path": "b"}, "two"))
    request = agent.pause().send()

    assert len(request.calls) < 10
    assert "file3_40" not in request.text
    assert set(signatures(request.body)) < set(signatures(agent.history))
    assert {"recall", "read"} <= set(request.tools)
    assert "file3_40" in agent.ask("recall", {"query": "file3_40"})
    assert extends(agent.read("more").send(), request)


def test_the_sdk_accepts_a_folded_view():
    types = pytest.importorskip("google.genai.types")
    view = Agent("gemini").user("Go.", image("gemini")).reads(20).pause().read("last").send().body
    contents = [types.Content.model_validate_json(json.dumps(content)) for content in view["contents"]]
    [declared] = [types.Tool.model_validate(group) for group in view["tools"]]
    assert len(contents) < 20
    assert contents[1].parts[0].thought_signature.startswith(b"signed")
    assert "recall" in [function.name for function in declared.function_declarations]


def test_with_nothing_to_change_the_view_equals_the_request():
    tools = [tool("gemini", "read"), {**tool("gemini", "write"), **SEARCH}]
    body = body_with([call("read")], [result("read", {"rows": [1]}), image("gemini")], tools=tools)
    assert Dost().before_request(body, "gemini", "s", offer_tools=False) == body


@pytest.mark.parametrize(
    ("call_ids", "result_ids"),
    [("   ", "   "), ("   ", "xyz"), ("abc", "   "), ("abc", "cab")],
    ids=["no ids", "on results only", "on calls only", "on both"],
)
def test_parallel_results_are_paired_by_id_or_else_by_name(call_ids, result_ids):
    pairs = {}

    class Looks(Strategy):
        @hookimpl
        def after_tool_result(self, call):
            pairs[call.arguments["n"]] = call.output

    def with_id(letter):
        return {"id": letter} if letter.strip() else {}

    calls = [call(name, {"n": n}, **with_id(call_ids[n])) for n, name in enumerate(["read", "read", "bash"])]
    answers = [("bash", "2"), ("read", "0"), ("read", "1")]
    results = [
        result(name, {"output": out}, **with_id(result_ids[n])) for n, (name, out) in enumerate(answers)
    ]
    view_of(body_with(calls, results), Looks)
    assert pairs == {0: "0", 1: "1", 2: "2"}


def test_a_structured_result_keeps_its_structure_and_an_error_is_a_failure():
    failed = []

    class Looks(Strategy):
        @hookimpl
        def after_tool_result(self, request, call):
            failed.append(request.failed(call))

    results = [result("bash", {"error": "It is locked."}), result("read", {"rows": [1], "more": False})]
    sent = view_of(body_with([call("bash"), call("read")], results), Looks)["contents"][-1]["parts"]
    assert failed == [True, False]
    assert sent == [results[0], result("read", {"rows": [1], "more": False, "dost": "[m2]"})]


def test_an_image_inside_a_result_can_give_way():
    class DropsImages(Strategy):
        @hookimpl
        def before_request(self, request):
            media = (part for part in request.history[-1].parts if part.kind == "media")
            return [Replace(part.at, "[no image]", urgent=True) for part in media]

    shot = {"inlineData": {**image("gemini")["inlineData"], "displayName": "shot.png"}}
    results = [result("read", {"shot": {"$ref": "shot.png"}}, parts=[shot]), image("gemini")]
    sent = view_of(body_with([call("read")], results), DropsImages)["contents"][-1]["parts"]
    assert sent == [result("read", {"shot": "shot.png", "dost": "[no image]\n[m2]"}), {"text": "[no image]"}]


def test_an_unsigned_call_that_a_fold_brings_into_the_current_turn_is_accepted():
    agent = Agent("gemini").user("Go.").reads(3, prefix="old").answer().user("Now the rest.")
    for content in agent.history:
        for part in content["parts"]:
            part.pop("thoughtSignature", None)
    request = agent.reads(20).pause().read("last").send()
    assert request.calls[0].arguments == {"path": "old0.py"}
    assert extends(agent.answer().user("Thanks.").send(), request)
    assert agent.request.body["contents"][:2] == request.body["contents"][:2]


@pytest.mark.parametrize(
    "contents", ["Hello.", ["Hello."], {"parts": {"text": "Hi."}}, [{"parts": "Hi."}], []]
)
def test_shorthand_contents_pass_through(contents):
    body = {"model": MODEL, "contents": contents}
    assert Dost().before_request(body, "gemini", "s") == body


def test_hidden_tools_leave_built_in_and_allowed_ones_declared():
    groups = [SEARCH, *(tool("gemini", f"get_{n}", f"Gets thing {n}. " * 60) for n in range(12))]
    config = {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["get_7"]}}
    selection = {"enabled": True, "min_tokens": 0, "max_tools": 2, "encoder": None}
    settings = {"preset": "dost", "rules": {"tool_selection": selection}}
    request = Agent("gemini", settings, tools=groups, toolConfig=config).user("Hello.").send()
    assert "get_7" in request.tools
    assert len(request.tools) < 12
    assert SEARCH in request.body["tools"]


def test_a_digest_in_the_system_prompt_is_a_part_of_its_own():
    agent = Agent("gemini", {"digest": {"place": "system"}}).user("Go.").read("a").answer("It is 14.")
    request = agent.user("Go on.").reads(20).pause().read("last").send()
    own, added = request.body["systemInstruction"]["parts"]
    assert own == {"text": agent.system}
    assert added["text"].startswith("[DOST")


def test_a_small_window_holds():
    agent = Agent("gemini", window=8_000).user("Go.")
    agent.rules = Rules(window=8_000)
    for number in range(12):
        agent.step(("write", {"path": f"{number}.py", "content": source(f"new{number}", 150)}, "Written."))
    assert len(agent.send().calls) < 6


def test_usage_counts_the_cache_as_input_and_thinking_as_output():
    usage = {
        "promptTokenCount": 9_000,
        "cachedContentTokenCount": 8_000,
        "candidatesTokenCount": 20,
        "thoughtsTokenCount": 300,
    }
    assert read_usage(usage) == read_usage(snake_case(usage)) == Usage(9_000, 8_000, 0, 320)
    assert read_usage({"promptTokenCount": 50, "totalTokenCount": 50}) == Usage(50, 0, 0, 0)


def test_googles_refusals_for_length_are_known_and_its_quota_is_not():
    assert says_too_long("The input token count (9) exceeds the maximum number of tokens allowed (8).")
    assert says_too_long(
        "Unable to submit request because the input token count is 9 but model only supports up to 8"
    )
    assert not says_too_long("Quota exceeded for metric: generate_content_input_token_count, limit: 250000")


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda contents: contents[1]["parts"][0].pop("thoughtSignature"), "missing a thought_signature"),
        (lambda contents: contents[1]["parts"][0]["functionCall"]["args"].clear(), "Corrupted"),
        (lambda contents: contents[2]["parts"].pop(), "number of function response parts"),
        (lambda contents: contents.pop(0), "must come after a user turn"),
    ],
)
def test_the_test_provider_refuses_what_google_does(damage, complaint):
    agent = Agent("gemini").user("Go.").step(("read", {"path": "a"}, "one"), ("read", {"path": "b"}, "two"))
    body = copy.deepcopy(agent.body())
    check(body, "gemini")
    damage(body["contents"])
    with pytest.raises(Rejected, match=complaint):
        check(body, "gemini")


def test_a_secret_in_a_signed_call_is_withheld_and_the_signature_gives_way():
    class Masks(Strategy):
        @hookimpl
        def withhold(self, text):
            return re.findall("hunter2-db", text)

    agent = Agent("gemini", strategies=[Masks]).user("Log in.")
    request = agent.step(("bash", {"command": "login hunter2-db"}, "Welcome.")).send()
    assert "hunter2-db" not in dumped(request)
    assert signatures(request.body) == [SKIP_SIGNATURE]


@pytest.mark.parametrize(
    "fields",
    [
        {"tools": [SEARCH]},
        {"generationConfig": {"responseMimeType": "application/json"}},
        {"model": "gemini-2.5-flash-image"},
        {"cachedContent": "cachedContents/abc"},
    ],
)
def test_no_tool_is_added_where_google_would_refuse_it(fields):
    body = {"model": "gemini-2.5-flash", "contents": [{"parts": [{"text": "Hello."}]}], **fields}
    assert Dost().before_request(body, "gemini", "s") == body


def test_a_secret_is_withheld_under_any_key_of_a_result_and_in_the_system_prompt():
    class Masks(Strategy):
        @hookimpl
        def withhold(self, text):
            return re.findall("hunter2-db", text)

    results = [result("read", {"name": "hunter2-db", "rows": [{"id": "hunter2-db"}]})]
    body = body_with([call("read")], results, systemInstruction={"parts": [{"text": "Use hunter2-db."}]})
    assert json.dumps(view_of(snake_case(body), Masks)).count("[withheld]") == 3


@pytest.mark.parametrize("model", ["gemini-3.1-pro-preview", "gemini-2.5-flash"])
def test_a_failed_calls_arguments_are_purged_only_where_the_reply_is_not_signed(model):
    agent = Agent("gemini", {"preset": "dcp"}, model=model).user("Go.")
    agent.step(("write", {"path": "a.py", "content": source("draft")}, "Error: no such folder"))
    is_signed = model.startswith("gemini-3")
    if not is_signed:
        del agent.history[1]["parts"][0]["thoughtSignature"]
    for _ in range(6):
        agent.answer().user("Go on.")
    request = agent.pause().read("last").send()
    assert ("draft_7" in request.text) == is_signed
    assert ("left out above" in request.text) != is_signed


@pytest.mark.parametrize("seed", range(9))  # three for each preset
def test_the_promises_hold_in_generated_conversations(seed):
    assert play(seed, (6, 12), 120, api="gemini").records
