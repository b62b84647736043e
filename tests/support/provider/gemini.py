"""Google's `generateContent`: what it refuses, and its replies."""

import base64
import re
from itertools import pairwise

from tests.support.provider.picture import camel_case, gemini_declarations
from tests.support.provider.refusal import require
from tests.support.provider.signatures import digest

PLACEHOLDERS = ("skip_thought_signature_validator", "context_engineering_is_the_way_to_go")
ROUTE = re.compile(
    r"(?:/models/(?P<model>[^/:]+)|/v1internal):(?P<verb>(?:streamG|g)enerateContent|countTokens)$"
)

_BODY_FIELDS = {
    "model",
    "contents",
    "tools",
    "toolConfig",
    "systemInstruction",
    "generationConfig",
    "safetySettings",
    "cachedContent",
    "labels",
    "sessionId",
}
_PART_DATA = {"text", "inlineData", "fileData", "functionCall", "functionResponse"}
_DECLARATION_FIELDS = {"name", "description", "parameters", "parametersJsonSchema", "responseJsonSchema"}


def sign_part(part):
    """A signature covers the part that carries it, and nothing else."""
    call = part.get("functionCall")
    signed = [call["name"], call.get("args") or {}] if call else part.get("text", "")
    return base64.b64encode(f"signed{digest(signed)}..".encode()).decode()


def check_gemini(body, rules):
    body = camel_case(body)
    require(
        set(body) <= _BODY_FIELDS, f"Invalid JSON payload received. Unknown name {set(body) - _BODY_FIELDS}"
    )
    contents = body["contents"]
    require(contents, "contents is not specified")
    if body.get("cachedContent"):
        beside = [name for name in ("tools", "toolConfig", "systemInstruction") if body.get(name)]
        require(not beside, f"CachedContent can not be used with a request that sets {beside}")
    for content in contents:
        require(set(content) <= {"role", "parts"}, f"Unknown name among {set(content)}")
        require(content.get("role", "user") in ("user", "model"), "Please use a valid role: user, model")
        require(content["parts"], "contents.parts must not be empty")
        for part in content["parts"]:
            _check_part(part)
    require(contents[-1].get("role") != "model", "the conversation must not end with a model turn")
    _check_pairing(contents)
    _check_tools(body)
    _check_signatures(contents, body["model"], rules)


def _check_part(part):
    require("type" not in part, 'Unknown name "type" in a part')
    require(len(_PART_DATA & set(part)) <= 1, "a part has more than one kind of data")
    require(part.get("text") != "" or part.get("thoughtSignature"), "a text part must not be empty")
    require(isinstance(part.get("functionCall", {}).get("args", {}), dict), "args must be an object")
    if result := part.get("functionResponse"):
        require(isinstance(result["response"], dict), "response must be an object")
        media = [inner.get("inlineData") or inner.get("fileData") for inner in result.get("parts", ())]
        require(all(media), "the parts of a function response must be media")
        names = [item.get("displayName") for item in media]
        for name in re.findall(r"'\$ref': '([^']*)'", str(result["response"])):
            require(name in names, f"The referenced name `{name}` does not match a display_name")


def _named(content, field):
    return [part[field] for part in content["parts"] if field in part]


def _check_pairing(contents):
    require(not _named(contents[0], "functionCall"), "a function call turn must come after a user turn")
    for before, after in pairwise([{"parts": []}, *contents]):
        calls = _named(before, "functionCall")
        results = _named(after, "functionResponse")
        require(
            sorted(call["name"] for call in calls) == sorted(result["name"] for result in results),
            "Please ensure that the number of function response parts is equal to the number of function "
            "call parts of the function call turn.",
        )


def _check_tools(body):
    groups = body.get("tools") or []
    declarations = gemini_declarations(body)
    for group in groups:
        require(group and group.get("functionDeclarations") != [], "a tool must have one initialized field")
    for declaration in declarations:
        require(set(declaration) <= _DECLARATION_FIELDS, f"Unknown name among {set(declaration)}")
        require(not {"parameters", "parametersJsonSchema"} <= set(declaration), "only one schema is allowed")
        require(
            "additionalProperties" not in str(declaration.get("parameters")), "Unknown name in parameters"
        )
    if declarations and "gemini-2" in body["model"]:
        require(all(set(group) == {"functionDeclarations"} for group in groups), "Tool use is unsupported")
        mime_type = (body.get("generationConfig") or {}).get("responseMimeType")
        require(mime_type != "application/json", "Function calling with a JSON response is unsupported")
    calling = (body.get("toolConfig") or {}).get("functionCallingConfig") or {}
    require(declarations or not calling, "Function calling config is set without function_declarations")
    names = {declaration["name"] for declaration in declarations}
    require(set(calling.get("allowedFunctionNames", ())) <= names, "an allowed function is not declared")


def _check_signatures(contents, model, rules):
    """The current turn starts at the last user message that has more than function responses."""
    turn_start = 0
    for index, content in enumerate(contents):
        if content.get("role") != "model" and len(_named(content, "functionResponse")) < len(
            content["parts"]
        ):
            turn_start = index
    for index, content in enumerate(contents):
        for part in content["parts"]:
            valid = (None, sign_part(part), *PLACEHOLDERS)
            if "text" in part:  # a client may join a streamed text with the empty part after it
                valid += (sign_part({}),)
            is_valid = rules.signatures == "any" or part.get("thoughtSignature") in valid
            require(is_valid, "Corrupted thought signature.")
        calls = [part for part in content["parts"] if "functionCall" in part]
        if calls and index > turn_start and "gemini-2" not in model:
            require(calls[0].get("thoughtSignature"), "Function call is missing a thought_signature")


def gemini_reply(request, reply, cached, output):
    """Of parallel calls only the first is signed. A reply with no call is signed on its last part."""
    parts = [{"text": reply.text}] if reply.text or not reply.calls else []
    signed = len(parts) if reply.calls else 0
    for call in reply.calls:
        call_id = {"id": call.id} if call.id else {}
        parts.append({"functionCall": {**call_id, "name": call.name, "args": call.arguments}})
    parts[signed]["thoughtSignature"] = sign_part(parts[signed])
    if reply.thinking:
        parts.insert(0, {"text": reply.thinking, "thought": True})
    usage = {
        "promptTokenCount": request.tokens,
        **({"cachedContentTokenCount": cached.read} if cached.read else {}),
        "candidatesTokenCount": output,
        "totalTokenCount": request.tokens + output,
    }
    finish = "MAX_TOKENS" if reply.truncated else "STOP"
    return {
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": finish, "index": 0}],
        "usageMetadata": usage if reply.usage is None else reply.usage,
        "modelVersion": request.body["model"],
        "responseId": digest([request.tokens, parts]),
    }


def gemini_chunks(response):
    """Each part comes in a chunk of its own, and only the last chunk has all the counts."""
    [candidate] = response["candidates"]
    parts = candidate["content"]["parts"]
    last = parts[-1]
    if "text" in last:  # the signature of a streamed text follows it, on an empty part
        parts = [*parts[:-1], {"text": last["text"]}, {"text": "", "thoughtSignature": sign_part({})}]
    early_usage = {"promptTokenCount": response["usageMetadata"].get("promptTokenCount")}
    for part in parts[:-1]:
        chunk = {"content": {"role": "model", "parts": [part]}, "index": 0}
        yield {**response, "candidates": [chunk], "usageMetadata": early_usage}
    yield {**response, "candidates": [{**candidate, "content": {"role": "model", "parts": parts[-1:]}}]}
