"""A session's figures and its HTML report, from its journal. A replay and a live session look alike here."""
