"""Call these wherever your agent calls LiteLLM. Arguments and replies are the same."""

import litellm

from dost_plugin.hosts.litellm import wrap

completion = wrap(litellm.completion)
acompletion = wrap(litellm.acompletion)
