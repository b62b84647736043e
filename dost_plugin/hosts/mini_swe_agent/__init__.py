"""DOST for mini-swe-agent: `model: {model_class: dost_plugin.hosts.mini_swe_agent.Model}`."""

import uuid
from typing import Any

import litellm
from minisweagent.models.litellm_model import LitellmModel
from minisweagent.models.utils.actions_toolcall import BASH_TOOL

from dost_plugin import wrap

_completion = wrap(litellm.completion, host="mini-swe-agent")


class Model(LitellmModel):  # type: ignore[misc]
    """mini-swe-agent's default model class, with DOST in front of it."""

    _session: str | None = None

    def _query(self, messages: list[dict[str, Any]], **options: Any) -> Any:
        # One model may serve several runs, and a second attempt at a task must not recall the first.
        is_new_run = not any(message.get("role") == "assistant" for message in messages)
        if is_new_run or self._session is None:
            self._session = f"mini-{uuid.uuid4().hex[:16]}"
        return _completion(
            model=self.config.model_name,
            messages=messages,
            tools=[BASH_TOOL],
            dost_session=self._session,
            **(self.config.model_kwargs | options),
        )
