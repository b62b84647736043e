"""The judgment tier: strategies that need a model's opinion."""
