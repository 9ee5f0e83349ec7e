"""The `breakcurve` process."""

import atexit
import gc
import os
import sys


def start() -> None:
    # Collecting garbage among freshly imported modules, and again on the way out, is a fifth of a short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    if "run" not in sys.argv[1:2]:  # which may load a user's own model
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # our matrices are small; idle threads spin
        os.environ.setdefault("_RJEM_MALLOC_CONF", "muzzy_decay_ms:0")  # Polars gives memory back sooner
    from breakcurve.cli.main import main
    from breakcurve.cli.pipes import outlive_readers

    outlive_readers()
    main(prog_name="breakcurve")


if __name__ == "__main__":
    start()
