"""Plays generated conversations against the strict provider. The arguments are a count and the first seed.

One in fifty is as long as those of the tests. The others are short, so that more combinations are met. In
one of five the host names no session, and in one of seven it sends every request twice.
"""

import os
import sys
import tempfile
import traceback
from unittest.mock import patch

from tests.support.story import play


@patch("dost_plugin.engine.plugins.entry_points", lambda group: ())  # each restart would scan the disk
def main(count=2_000, first=1_000):
    requests = 0
    broken = []
    os.environ["HF_HUB_OFFLINE"] = "1"
    for seed in range(first, first + count):
        size = () if seed % 50 == 0 else ((2, 6), 120)
        with tempfile.TemporaryDirectory() as home:
            os.environ["DOST_HOME"] = home
            try:
                requests += len(play(seed, *size, unnamed=seed % 5 == 1, retries=seed % 7 == 1).records)
            except Exception:
                broken.append(seed)
                print(f"Seed {seed}: {traceback.format_exc(-2)[-900:]}", flush=True)
    print(f"{count:,} conversations, {requests:,} requests; a promise broke in {len(broken)}.")
    sys.exit(bool(broken))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
