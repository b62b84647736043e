"""Folding replaces old steps by a digest: a handover note that DOST writes without a model.

The digest keeps what cannot be fetched again, and names what can. A model believes what it reads there,
so the digest only quotes. Each quotation is one piece of one call or result, each cut is marked, and no
file is ever rebuilt from reads and edits.

A fold happens in four stages.

1. `strategy.py` chooses the steps to fold, and those that stay in view as they are. It proposes a fold on
   every request, with a guess at its size. The planner decides when one lands, and only then is it written.
2. Four modules list all that the digest could say. `story.py` has what was said and done, in order, with
   the help of `call_lines.py`, `labels.py` and `quotations.py`.
   `task_source.py` has the issue or spec that the open request rests on.
   `state.py` says where the work stands, and `file_index.py` which files were read and changed.
3. Most things come in a short form and a fuller one. `budgets.py` holds every limit and weight, and picks
   the fullest forms that there is room for.
4. `writer.py` sets them out.

The digest is written from the original steps each time, so the tenth is as faithful as the first. It tells
of the steps up to the end of the fold, and of nothing later.
"""
