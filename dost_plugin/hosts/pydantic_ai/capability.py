"""The capability that attaches DOST to an agent.

It wraps the model, and so sees each request after Pydantic AI has turned its own bookkeeping
into messages. Nothing that is done there reaches the stored history.
"""

import copy
from asyncio import to_thread
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from pydantic_ai import RunContext, Tool
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import (
    ModelMessage,
    ModelResponse,
)
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings
from pydantic_ai.toolsets import AbstractToolset, FunctionToolset, ToolsetTool, WrapperToolset
from pydantic_ai.usage import RequestUsage

from dost_plugin import Dost
from dost_plugin.core.conversation import Json
from dost_plugin.hosts.pydantic_ai.translation import TOOLSET_ID, TranslatedRequest
from dost_plugin.hosts.python import chat_bodies, started
from dost_plugin.hosts.python.calls import ModelCall
from dost_plugin.hosts.python.sending import send_async


class DostCapability(AbstractCapability[Any]):
    """Gives the model DOST's view of the conversation. The run's messages keep every original.

    The session is the `conversation_id` that the run was given.
    """

    def __init__(self, dost: Dost | None = None) -> None:
        self.dost = started(dost)
        # Each run has a copy of the capability, with these for its own.
        self.session: str | None = None
        self.latest_call: ModelCall | None = None

    @classmethod
    def get_serialization_name(cls) -> str | None:
        return None

    async def for_run(self, ctx: RunContext[Any]) -> "DostCapability":
        capability = copy.copy(self)
        capability.session = None if _is_generated(ctx.conversation_id) else ctx.conversation_id
        return capability

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        own = FunctionToolset[Any]([self._tool(tool) for tool in self.dost.tools()], id=TOOLSET_ID)
        return _WithDostTools(toolset, own)

    def get_wrapper_model(self, model: Model) -> Model:
        return _DostModel(model, self)

    def _tool(self, tool: Any) -> Tool[Any]:
        def run(ctx: RunContext[Any], /, **arguments: Any) -> str:
            session = self.latest_call.prepared if self.latest_call else ctx.conversation_id
            return self.dost.call_tool(tool.name, arguments, session)

        return Tool.from_schema(
            run, tool.name, tool.description, tool.parameters, takes_ctx=True, strict=False
        )


@dataclass
class _WithDostTools(WrapperToolset[Any]):
    """Adds DOST's tools, except where the agent has one of the same name."""

    own: FunctionToolset[Any]

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools = await super().get_tools(ctx)
        taken = set(tools)
        if any(tool.tool_def.defer_loading for tool in tools.values()):
            taken.add("search_tools")  # Pydantic AI's own tool search is about to take this name.
        own = await self.own.get_tools(ctx)
        return tools | {name: tool for name, tool in own.items() if name not in taken}

    async def call_tool(
        self, name: str, tool_args: Json, ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        toolset = self.own if tool.toolset is self.own else self.wrapped
        return await toolset.call_tool(name, tool_args, ctx, tool)


class _DostModel(WrapperModel):
    def __init__(self, wrapped: Model, capability: DostCapability) -> None:
        super().__init__(wrapped)
        self._capability = capability

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        request = TranslatedRequest(self.wrapped, messages, model_settings, model_request_parameters)
        call = self._begin(request, "turn")
        response = await send_async(call, lambda view: self.wrapped.request(*request.viewed(view)))
        await _report(call, response)
        return response

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncGenerator[StreamedResponse]:
        request = TranslatedRequest(self.wrapped, messages, model_settings, model_request_parameters)
        call = self._begin(request, "turn")
        async with AsyncExitStack() as stack:

            async def open_stream(view: Json) -> StreamedResponse:
                opening = self.wrapped.request_stream(*request.viewed(view), run_context)
                return await stack.enter_async_context(opening)

            stream = await send_async(call, open_stream)
            yield stream
        await _report(call, stream.get())

    async def count_tokens(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> RequestUsage:
        request = TranslatedRequest(self.wrapped, messages, model_settings, model_request_parameters)
        view = await to_thread(self._begin(request, "count").view)
        return await self.wrapped.count_tokens(*request.viewed(view))

    def _begin(self, request: TranslatedRequest, kind: str) -> ModelCall:
        capability = self._capability
        capability.latest_call = ModelCall(
            capability.dost,
            request.body,
            "chat",
            capability.session,
            kind=kind,
            window=self.wrapped.context_window,
            server=self.wrapped.base_url or "",
            host="pydantic-ai",
        )
        return capability.latest_call


def _is_generated(conversation_id: str | None) -> bool:
    """Whether Pydantic AI may have made this id up.

    Such an id names no one's conversation: all runs that start from the same saved messages inherit it.
    """
    try:
        return UUID(conversation_id or "").version == 7
    except ValueError:
        return False


async def _report(call: ModelCall, response: ModelResponse) -> None:
    counts = response.usage
    usage = chat_bodies.usage(
        counts.input_tokens, counts.cache_read_tokens, counts.cache_write_tokens, counts.output_tokens
    )
    await to_thread(call.report, usage, ends_turn=not response.tool_calls)
