"""The same small agent, written with each library as its users would write it.

Each keeps its history as JSON between turns, as a program does that may be restarted. Run as a module, this
takes one turn of a saved agent in a new process.
"""

import asyncio
import base64
import json
import sys
from pathlib import Path

from pydantic import BaseModel

from dost_plugin import Dost, wrap

NO_TELEMETRY = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "PYDANTIC_AI_NO_BANNER": "1",
    "DO_NOT_TRACK": "1",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "OTEL_SDK_DISABLED": "true",
}
KEY = "sk-made-up"
MODELS = {"chat": "gpt-4o", "responses": "gpt-5", "messages": "claude-sonnet-4-6"}
PROMPT = "You read code."
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
PNG_BASE64 = base64.b64encode(PNG).decode()
PNG_URL = f"data:image/png;base64,{PNG_BASE64}"
READ = {
    "name": "read",
    "description": "Read a file.",
    "parameters": {
        "type": "object",
        "properties": {"path": {"type": "string"}},
        "required": ["path"],
        "additionalProperties": False,
    },
}


class Limit(BaseModel):
    value: int


def source(name):
    return "\n".join(f"{name}_limit_{n} = {n * 7919 % 1000}" for n in range(120))


class Agent:
    """`mode` is "sync" or "async", with or without " stream". `tools` are more tools, which return "ok"."""

    def __init__(
        self, url, api, mode="sync", *, session=None, settings=None, model=None, tools=(), output=None
    ):
        self.url = url
        self.api = api
        self.is_async = "async" in mode
        self.is_streamed = "stream" in mode
        self.session = session
        self.model = model or MODELS[api]
        self.tools = [READ, *tools]
        self.output = output
        self.files = source
        self.history = []
        self.streamed = []
        """The pieces of text that arrived during the latest turn."""
        self.notices = []
        self.dost = Dost(settings or {}, notify=self.notices.append)

    def turn(self, text, *, image=False):
        self.streamed = []
        if self.is_async:
            return asyncio.run(self.run_async(text, image))
        return self.run(text, image)

    def run_tool(self, name, arguments):
        assert name in [tool["name"] for tool in self.tools]
        return self.files(arguments["path"]) if name == "read" else "ok"

    def function(self, tool):
        return lambda **arguments: self.run_tool(tool["name"], arguments)


class Client(Agent):
    """A loop around an OpenAI or Anthropic client."""

    def client(self):
        if self.api == "messages":
            import anthropic

            kind = anthropic.AsyncAnthropic if self.is_async else anthropic.Anthropic
            return wrap(kind(base_url=self.url, api_key=KEY), self.dost)
        import openai

        kind = openai.AsyncOpenAI if self.is_async else openai.OpenAI
        return wrap(kind(base_url=f"{self.url}/v1", api_key=KEY), self.dost)

    def resource(self, client):
        return client.chat.completions if self.api == "chat" else getattr(client, self.api)

    def keywords(self):
        keywords = {"model": self.model, "dost_session": self.session}
        if self.api == "chat":
            strict = {"strict": True} if self.output else {}
            keywords["tools"] = [{"type": "function", "function": tool | strict} for tool in self.tools]
            keywords["messages"] = [{"role": "system", "content": PROMPT}, *self.history]
        elif self.api == "responses":
            keywords["tools"] = [{"type": "function", **tool} for tool in self.tools]
            keywords |= {"instructions": PROMPT, "input": self.history, "store": False}
        else:
            keywords["tools"] = [
                {"name": t["name"], "description": t["description"], "input_schema": t["parameters"]}
                for t in self.tools
            ]
            keywords |= {"system": PROMPT, "messages": self.history, "max_tokens": 1000}
        if self.output:
            name = {"chat": "response_format", "responses": "text_format", "messages": "output_format"}
            keywords[name[self.api]] = self.output
        return keywords

    def run(self, text, image):
        self.ask(text, image)
        with self.client() as client:
            resource = self.resource(client)
            while True:
                if self.is_streamed:
                    with resource.stream(**self.keywords()) as stream:
                        for event in stream:
                            self.note(event)
                        response = getattr(stream, self.final_method())()
                else:
                    response = (resource.parse if self.output else resource.create)(**self.keywords())
                if not self.take(response):
                    return self.answer(response)

    async def run_async(self, text, image):
        self.ask(text, image)
        async with self.client() as client:
            resource = self.resource(client)
            while True:
                if self.is_streamed:
                    async with resource.stream(**self.keywords()) as stream:
                        async for event in stream:
                            self.note(event)
                        response = await getattr(stream, self.final_method())()
                else:
                    response = await (resource.parse if self.output else resource.create)(**self.keywords())
                if not self.take(response):
                    return self.answer(response)

    def final_method(self):
        return "get_final_" + {"chat": "completion", "responses": "response", "messages": "message"}[self.api]

    def note(self, event):
        if event.type in ("content.delta", "response.output_text.delta"):
            self.streamed.append(event.delta)
        elif event.type == "text":
            self.streamed.append(event.text)

    def ask(self, text, image):
        picture = {
            "chat": {"type": "image_url", "image_url": {"url": PNG_URL}},
            "responses": {"type": "input_image", "image_url": PNG_URL},
            "messages": {
                "type": "image",
                "source": {"type": "base64", "media_type": "image/png", "data": PNG_BASE64},
            },
        }[self.api]
        words = {"type": "input_text" if self.api == "responses" else "text", "text": text}
        self.history.append({"role": "user", "content": [words, picture] if image else text})

    def take(self, response):
        """Add a response and the results of its calls to the history. Return whether it made any."""
        self.response = response
        data = response.model_dump(exclude_none=True, warnings=False)
        if self.api == "chat":
            reply = data["choices"][0]["message"]
            calls = [(call["id"], call["function"]) for call in reply.get("tool_calls", ())]
            results = [
                {"role": "tool", "tool_call_id": id, "content": self.run_call(call)} for id, call in calls
            ]
            self.history += [reply, *results]
        elif self.api == "responses":
            calls = [item for item in data["output"] if item["type"] == "function_call"]
            self.history += data["output"]
            self.history += [
                {"type": "function_call_output", "call_id": call["call_id"], "output": self.run_call(call)}
                for call in calls
            ]
        else:
            calls = [block for block in data["content"] if block["type"] == "tool_use"]
            results = [
                {
                    "type": "tool_result",
                    "tool_use_id": c["id"],
                    "content": self.run_tool(c["name"], c["input"]),
                }
                for c in calls
            ]
            self.history.append({"role": "assistant", "content": data["content"]})
            self.history += [{"role": "user", "content": results}] if results else []
        return bool(calls)

    def run_call(self, call):
        return self.run_tool(call["name"], json.loads(call["arguments"]))

    def answer(self, response):
        if self.api == "chat":
            message = response.choices[0].message
            return message.parsed if self.output else message.content
        if self.api == "responses":
            return response.output_parsed if self.output else response.output_text
        if self.output:
            return response.parsed_output
        return "".join(block.text for block in response.content if block.type == "text")


class LangChain(Agent):
    def chat_model(self, **options):
        if self.api == "messages":
            from langchain_anthropic import ChatAnthropic

            return ChatAnthropic(model=self.model, base_url=self.url, api_key=KEY, max_tokens=1000, **options)
        from langchain_openai import ChatOpenAI

        options |= {"use_responses_api": self.api == "responses", "stream_usage": True}
        # LangChain shares its HTTP clients between models with the same timeout, across event loops too.
        options["timeout"] = (60, 60.0 + len(self.history))
        return ChatOpenAI(model=self.model, base_url=f"{self.url}/v1", api_key=KEY, **options)

    def start(self, text, image):
        from langchain.agents import create_agent
        from langchain_core.messages import HumanMessage, messages_from_dict
        from langchain_core.tools import StructuredTool

        from dost_plugin.hosts.langchain import DostMiddleware

        tools = [
            StructuredTool(
                name=t["name"],
                description=t["description"],
                args_schema=t["parameters"],
                func=self.function(t),
                handle_tool_error=True,
            )
            for t in self.tools
        ]
        agent = create_agent(
            self.chat_model(),
            tools,
            system_prompt=PROMPT,
            response_format=self.output,
            middleware=[DostMiddleware(self.dost)],
        )
        picture = {"type": "image", "base64": PNG_BASE64, "mime_type": "image/png"}
        question = HumanMessage([{"type": "text", "text": text}, picture] if image else text)
        config = {"configurable": {"thread_id": self.session}} if self.session else {}
        return agent, ({"messages": [*messages_from_dict(self.history), question]}, config)

    def run(self, text, image):
        agent, arguments = self.start(text, image)
        if not self.is_streamed:
            return self.finish(agent.invoke(*arguments))
        return self.finish_stream(list(agent.stream(*arguments, stream_mode=["messages", "values"])))

    async def run_async(self, text, image):
        agent, arguments = self.start(text, image)
        if not self.is_streamed:
            return self.finish(await agent.ainvoke(*arguments))
        return self.finish_stream(
            [e async for e in agent.astream(*arguments, stream_mode=["messages", "values"])]
        )

    def finish_stream(self, events):
        chunks = [data[0] for mode, data in events if mode == "messages"]
        self.streamed = [chunk.text for chunk in chunks if chunk.type == "AIMessageChunk" and chunk.text]
        return self.finish([data for mode, data in events if mode == "values"][-1])

    def finish(self, state):
        from langchain_core.messages import messages_to_dict

        self.history = json.loads(json.dumps(messages_to_dict(state["messages"]), default=str))
        return state["structured_response"] if self.output else state["messages"][-1].text


class PydanticAI(Agent):
    def language_model(self):
        if self.api == "messages":
            from pydantic_ai.models.anthropic import AnthropicModel
            from pydantic_ai.providers.anthropic import AnthropicProvider

            provider = AnthropicProvider(base_url=self.url, api_key=KEY)
            return AnthropicModel(self.model, provider=provider, settings={"max_tokens": 1000})
        from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
        from pydantic_ai.providers.openai import OpenAIProvider

        kind = OpenAIChatModel if self.api == "chat" else OpenAIResponsesModel
        return kind(self.model, provider=OpenAIProvider(base_url=f"{self.url}/v1", api_key=KEY))

    def start(self, text, image):
        from pydantic_ai import Agent, BinaryContent, ModelMessagesTypeAdapter, NativeOutput, Tool

        from dost_plugin.hosts.pydantic_ai import DostCapability

        agent = Agent(
            self.language_model(),
            instructions=PROMPT,
            tools=[
                Tool.from_schema(self.function(t), t["name"], t["description"], t["parameters"])
                for t in self.tools
            ],
            output_type=NativeOutput(self.output) if self.output else str,
            capabilities=[DostCapability(self.dost)],
        )
        return agent, {
            "user_prompt": [text, BinaryContent(PNG, media_type="image/png")] if image else text,
            "message_history": ModelMessagesTypeAdapter.validate_json(json.dumps(self.history)),
            "conversation_id": self.session,
        }

    def run(self, text, image):
        if self.is_streamed:
            return asyncio.run(self.run_async(text, image))
        agent, keywords = self.start(text, image)
        return self.finish(agent.run_sync(**keywords))

    async def run_async(self, text, image):
        async def listen(context, events):
            async for event in events:
                if event.event_kind == "part_start" and event.part.part_kind == "text":
                    self.streamed += [event.part.content] if event.part.content else []
                elif event.event_kind == "part_delta" and event.delta.part_delta_kind == "text":
                    self.streamed += [event.delta.content_delta] if event.delta.content_delta else []

        agent, keywords = self.start(text, image)
        async with agent:
            result = await agent.run(**keywords, event_stream_handler=listen if self.is_streamed else None)
        return self.finish(result)

    def finish(self, result):
        self.history = json.loads(result.all_messages_json())
        return result.output


class OpenAIAgents(Agent):
    def language_model(self):
        from agents import OpenAIChatCompletionsModel, OpenAIResponsesModel
        from openai import AsyncOpenAI

        if self.api == "messages":
            from agents.extensions.models.litellm_model import LitellmModel

            return LitellmModel(f"anthropic/{self.model}", base_url=self.url, api_key=KEY)
        kind = OpenAIChatCompletionsModel if self.api == "chat" else OpenAIResponsesModel
        return kind(self.model, AsyncOpenAI(base_url=f"{self.url}/v1", api_key=KEY))

    def start(self, text, image):
        from agents import Agent, FunctionTool, ModelSettings, RunConfig

        from dost_plugin.hosts.openai_agents import DostModel

        async def invoke(context, arguments):
            return self.run_tool(context.tool_name, json.loads(arguments))

        # The SDK sends Claude's thinking back only if the settings ask for reasoning.
        reasoning = {"effort": "low"} if "fable" in self.model else None
        agent = Agent(
            name="reader",
            instructions=PROMPT,
            model=DostModel(self.language_model(), self.dost),
            model_settings=ModelSettings(include_usage=True, max_tokens=1000, reasoning=reasoning),
            tools=[
                FunctionTool(t["name"], t["description"], t["parameters"], invoke, False) for t in self.tools
            ],
            output_type=self.output,
        )
        content = [{"type": "input_text", "text": text}, {"type": "input_image", "image_url": PNG_URL}]
        return {
            "starting_agent": agent,
            "input": [*self.history, {"role": "user", "content": content if image else text}],
            "run_config": RunConfig(group_id=self.session, tracing_disabled=True),
            "max_turns": 50,
        }

    def run(self, text, image):
        from agents import Runner

        if self.is_streamed:
            return asyncio.run(self.run_async(text, image))
        return self.finish(Runner.run_sync(**self.start(text, image)))

    async def run_async(self, text, image):
        from agents import Runner

        if not self.is_streamed:
            return self.finish(await Runner.run(**self.start(text, image)))
        result = Runner.run_streamed(**self.start(text, image))
        async for event in result.stream_events():
            if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
                self.streamed.append(event.data.delta)
        return self.finish(result)

    def finish(self, result):
        self.result = result
        self.history = json.loads(json.dumps(result.to_input_list()))
        return result.final_output


AGENTS = {"client": Client, "langchain": LangChain, "pydantic-ai": PydanticAI, "openai-agents": OpenAIAgents}

if __name__ == "__main__":
    for saved in json.loads(Path(sys.argv[1]).read_text()):
        agent = AGENTS[saved["library"]](saved["url"], saved["api"], session=saved["session"])
        agent.history = saved["history"]
        print(agent.turn(sys.argv[2]))
