"""The presets, each with the sentence that describes it wherever it is offered.

Their settings are in `config/presets/`. This module imports nothing, so that `--help` can use it.
"""

PRESETS = {
    "balanced": "shrinks results and folds old steps whenever that lowers the cost.",
    "cautious": "shrinks results without loss, and folds only when the window or a price step is near.",
    "dcp": "removes repeated and failed calls, and leaves it to the model to summarise its work.",
    "dost": "sends the smallest request that it can, for local models and models without a cache.",
}


def describe_presets(separator: str = "\n") -> str:
    return separator.join(f"`{name}` {sentence}" for name, sentence in PRESETS.items())
