"""DOST in a loop around the OpenAI client. It needs no key: the model is scripted.

python examples/with_openai_client.py
"""

import json

from openai import OpenAI
from scripted_model import QUESTION, WINDOW, read_log, serve

from dost_plugin import Dost, wrap

PARAMETERS = {"type": "object", "properties": {"day": {"type": "integer"}}, "required": ["day"]}
TOOLS = [{"type": "function", "function": {"name": "read_log", "parameters": PARAMETERS}}]

with serve() as url:
    dost = Dost({"model": {"window": WINDOW}})  # DOST knows a real model's window by itself.
    client = wrap(OpenAI(base_url=url, api_key="none"), dost)
    messages = [{"role": "user", "content": QUESTION}]
    while True:
        reply = (
            client.chat.completions.create(model="gpt-4o", messages=messages, tools=TOOLS).choices[0].message
        )
        if not reply.tool_calls:
            break
        messages.append(reply)
        for call in reply.tool_calls:  # The wrapper answers `recall`, so only your own tools arrive here.
            result = read_log(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    print(reply.content)
