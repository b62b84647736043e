"""The text that stands in for folded steps.

`ledger` and `evidence` read each step once. `ranking` says what is likely to be needed again,
`working_set` and `record` turn that into text, and `writer` fits both into a budget.
"""
