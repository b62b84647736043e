"""DOST for mini-swe-agent: `model: {model_class: dost_plugin.hosts.mini_swe_agent.Model}`."""

import uuid
from typing import Any

import litellm
from minisweagent.models.litellm_model import LitellmModel
from minisweagent.models.utils.actions_toolcall import BASH_TOOL

from dost_plugin.hosts.litellm import wrap
from dost_plugin.transport.sessions import session_from_opening

_completion = wrap(litellm.completion, host="mini-swe-agent")


class Model(LitellmModel):  # type: ignore[misc]
    def __init__(self, **config: Any) -> None:
        super().__init__(**config)
        # A second attempt at a task must not be able to recall the first.
        self._run = uuid.uuid4().hex[:8]

    def _query(self, messages: list[dict[str, Any]], **options: Any) -> Any:
        task = session_from_opening({"messages": messages})
        return _completion(
            model=self.config.model_name,
            messages=messages,
            tools=[BASH_TOOL],
            dost_session=f"mini-{self._run}-{task[-8:]}",
            **(self.config.model_kwargs | options),
        )
