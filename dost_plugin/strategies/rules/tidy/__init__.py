"""Shrinks new results: `noise` removes what only a terminal needs, and the forms write the rest shorter."""
