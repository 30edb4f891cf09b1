"""`covary serve`: settings of the whole process, some of which must come before the libraries are imported."""

import asyncio
import gc
import os
import sys
import threading
from importlib import import_module
from typing import Any, cast

from covary_service.observability.logs import json_logs, log
from covary_service.settings import Settings


def serve(settings: Settings) -> None:
    if sys.platform == "win32":
        raise ValueError("covary serve needs Linux or macOS; on Windows, run it in a container or under WSL")
    os.environ.setdefault("GRPC_VERBOSITY", "ERROR")  # gRPC's own notices are not JSON
    # No kernel calls BLAS, so numba need not import SciPy's to look for it, which takes a fifth of the start.
    sys.modules.setdefault("scipy.linalg", cast(Any, None))
    # A thread that is converting a large batch gives the GIL back this soon; the default would stall other calls.
    sys.setswitchinterval(0.0005)
    gc.disable()  # until the models are loaded: nearly all that is made before then stays
    gc.set_threshold(10_000)

    # aiohttp reads the system's certificates on import, with the GIL released, so the other imports can run meanwhile.
    threading.Thread(target=import_module, args=["aiohttp.web"]).start()
    import uvloop

    from covary._numba.jit import announce_compiling
    from covary_service import server

    announce_compiling(lambda message: log("compiling", message=message))
    with json_logs(settings.log_level), asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        runner.run(server.run(settings))
