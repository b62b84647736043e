"""DOST in a LiteLLM proxy: `litellm_settings: {callbacks: [dost_plugin.hosts.litellm.proxy.callback]}`.

`async_pre_call_hook` is the one hook that knows the caller's key and runs once for a request. The
deployment hook runs again when LiteLLM bridges two formats, and would take the view for a history.
"""

from asyncio import to_thread
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from litellm.integrations.custom_logger import CustomLogger

from dost_plugin import Dost
from dost_plugin.core.conversation import Json
from dost_plugin.core.toolbox import own_name
from dost_plugin.hosts import all_hosts
from dost_plugin.hosts.litellm.wrapper import body_of
from dost_plugin.hosts.python import to_json
from dost_plugin.hosts.python.calls import is_too_long
from dost_plugin.transport.gateway import GatewayRequest
from dost_plugin.transport.sessions import messages_of

_APIS = {
    "completion": "chat",
    "acompletion": "chat",
    "anthropic_messages": "messages",
    "aresponses": "responses",
}
_REPORT = "dost_report_usage"
_TIGHTEN = "dost_tighten"


class Callback(CustomLogger):
    """Replaces each request's history by its view. A gateway runs no tools, so DOST's are not offered."""

    def __init__(self, dost: Dost) -> None:
        super().__init__()
        self._dost = dost
        dost.warm_up(wait=False)

    async def async_pre_call_hook(
        self, user_api_key_dict: Any, cache: Any, data: Json, call_type: Any
    ) -> Json:
        if api := _APIS.get(call_type):
            # A caller that signed in with a token has no key. A proxy that asks for neither has one tenant.
            tenant = user_api_key_dict.api_key or user_api_key_dict.user_id or ""
            await to_thread(self._rewrite, data, api, tenant, user_api_key_dict.team_id)
        return data

    async def async_log_success_event(
        self, kwargs: Json, response_obj: Any, start_time: Any, end_time: Any
    ) -> None:
        report = kwargs.pop(_REPORT, None)
        usage = to_json(getattr(response_obj, "usage", None))
        if report and usage and not kwargs.get("cache_hit"):
            await to_thread(report, usage)

    async def async_log_failure_event(
        self, kwargs: Json, response_obj: Any, start_time: Any, end_time: Any
    ) -> None:
        """A callback cannot send a request again, but it can see to it that the client's next try fits."""
        if is_too_long(kwargs.get("exception")) and (tighten := kwargs.pop(_TIGHTEN, None)):
            await to_thread(tighten, str(kwargs["exception"]))

    def _rewrite(self, data: Json, api: Any, tenant: str, team: str | None) -> None:
        # These details come back as `kwargs` when the reply is logged, and are freed with the request.
        # They get functions and not the history, because other callbacks may print them.
        details = data["litellm_logging_obj"].model_call_details
        if _REPORT in details:
            return  # This request has been here before, and holds a view already.
        body = body_of(data)
        deployment = _deployment(str(data.get("model")), team)
        body["model"] = deployment.model
        request = data["proxy_server_request"]
        headers = {"x-dost-session": _named_session(data), **request["headers"]}
        path = urlsplit(request["url"]).path
        gateway = GatewayRequest(
            self._dost,
            body,
            api,
            headers,
            path,
            hosts=all_hosts(),
            window=deployment.window,
            server=deployment.server,
            default_host="litellm",
            tenant=tenant,
        )
        is_view = _is_view(body)
        view = gateway.masked() if is_view else gateway.view()
        if view is not body:
            for key in body.keys() - view.keys():
                del data[key]
            data.update({key: to_json(value) for key, value in view.items() if key != "model"})
        if gateway.kind == "turn" and not is_view:
            details[_REPORT] = lambda usage: gateway.report_usage(usage)
            details[_TIGHTEN] = lambda refusal: gateway.view(overflowed=refusal)


def _named_session(data: Json) -> str:
    """Return LiteLLM's own session id, unless LiteLLM made it up for this one request."""
    metadata = data.get("litellm_metadata") or data.get("metadata") or {}
    if metadata.get("litellm_session_id_generated"):
        return ""
    return str(data.get("litellm_session_id") or "")


class _Deployment(NamedTuple):
    model: str
    window: int | None = None
    server: str = ""


def _deployment(alias: str, team: str | None) -> _Deployment:
    """Describe the first deployment behind one of the proxy's names, with the smallest window of them all."""
    from litellm.proxy.proxy_server import llm_router

    deployments: Any = llm_router.get_model_list(alias, team) if llm_router else None
    if not deployments:
        return _Deployment(alias)
    infos = [deployment.get("model_info") or {} for deployment in deployments]
    windows = [int(info["max_input_tokens"]) for info in infos if info.get("max_input_tokens")]
    first = deployments[0]["litellm_params"]
    model = infos[0].get("base_model") or first["model"]
    return _Deployment(model, min(windows, default=None), str(first.get("api_base") or ""))


def _is_view(body: Json) -> bool:
    """Whether a DOST on the caller's side made this request. Its handles must stay valid."""
    added = [item.get("tools") for item in messages_of(body) if item.get("type") == "additional_tools"]
    names = {own_name(name) for name in _tool_names([body.get("tools"), added])}
    return {"compress", "recall"} <= names


def _tool_names(tools: Any) -> list[str]:
    """Return the names in a list of tools of any format, with those inside namespaces."""
    if isinstance(tools, list):
        return [name for tool in tools for name in _tool_names(tool)]
    if isinstance(tools, dict):
        return [str(tools.get("name")), *_tool_names([tools.get("function"), tools.get("tools")])]
    return []


callback = Callback(Dost())
