"""A small, complete agent that answers questions about the files in the current folder.

    python agent.py anthropic/claude-sonnet-4-6 "How are errors reported?"

The model is any that LiteLLM knows, with its key in the environment. DOST is the line with `wrap`.
"""

import json
import sys
from pathlib import Path

import litellm

from dost_plugin import wrap

completion = wrap(litellm.completion)

READ = {
    "name": "read",
    "description": "Read a file, or list a folder. Paths are relative to the project.",
    "parameters": {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]},
}


def read(path: str) -> str:
    target = Path(path).resolve()
    if not target.is_relative_to(Path.cwd().resolve()):
        raise ValueError(f"{path} is outside the project")
    if target.is_dir():
        return "\n".join(sorted(entry.name for entry in target.iterdir()))
    return target.read_text(encoding="utf-8-sig")


def answer(model: str, question: str) -> str:
    messages = [{"role": "user", "content": question}]
    for _ in range(100):
        response = completion(model=model, messages=messages, tools=[{"type": "function", "function": READ}])
        reply = response.choices[0].message
        if not reply.tool_calls:
            return reply.content
        messages.append(reply)
        for call in reply.tool_calls:
            try:
                result = read(**json.loads(call.function.arguments))
            except (OSError, TypeError, ValueError) as error:
                result = f"Error: {error}"
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    sys.exit("No answer after 100 steps.")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    print(answer(*sys.argv[1:]))
