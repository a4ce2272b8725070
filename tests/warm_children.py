"""Worker processes that are forked from a warm one, which saves each the seconds that importing torch takes.

A test gets a process that is started as in the product if it changes the environment, the import path or the
threads, or if it has the mark `cold_start`.
"""

import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
from pathlib import Path

from napari_mvh.workers import supervisor
from napari_mvh.workers.child import serve

_PRELOADED = [
    __name__,
    "napari_mvh.workflows.analysis.analyse",
    "napari_mvh.workflows.analysis.workbench",
    "napari_mvh.training.fitting",
    *("tiffslide", "scipy.ndimage", "scipy.spatial", "onnxruntime", "timm", "torch._dynamo"),
]
_READ_WHEN_NEEDED = ("NAPARI_MVH_", "PYTEST_", "PYTHONPATH", "QT_", "KMP_", "ORT_", "TORCHINDUCTOR_")


class WarmChildren:
    """Stands in for the module `subprocess` in the supervisor."""

    PIPE = subprocess.PIPE
    TimeoutExpired = subprocess.TimeoutExpired

    def __init__(self, method="forkserver"):
        self._context = multiprocessing.get_context(method)
        self._context.set_forkserver_preload(_PRELOADED)
        self._environment = _fixed_part(os.environ)
        self._path = set(sys.path)

    def Popen(self, command, env, **streams):  # noqa: N802
        added = [Path(folder) for folder in set(sys.path) - self._path]
        hooks = [file for folder in added if (file := folder / "sitecustomize.py").exists()]
        if _fixed_part(env) != self._environment or len(hooks) < len(added):
            return subprocess.Popen(command, env=env, **streams)
        return _Forked(self._context, command, env, hooks)


def _fixed_part(environment):
    return {name: value for name, value in environment.items() if not name.startswith(_READ_WHEN_NEEDED)}


class _Forked:
    def __init__(self, context, command, environment, hooks):
        (requests, to_child), (from_child, replies) = context.Pipe(duplex=False), context.Pipe(duplex=False)
        inherited = (to_child, from_child) if context.get_start_method() == "fork" else ()
        self._process = context.Process(target=_serve, args=(requests, replies, inherited, command, environment, hooks))
        self._process.start()
        self.pid = self._process.pid
        self.stdin = os.fdopen(os.dup(to_child.fileno()), "wb")
        self.stdout = os.fdopen(os.dup(from_child.fileno()), "rb")
        for end in (requests, to_child, from_child, replies):
            end.close()

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self._process.exitcode

    def kill(self):
        self._process.kill()

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self._process.exitcode is None:
            raise subprocess.TimeoutExpired("worker", timeout)


def _serve(requests, replies, inherited, command, environment, hooks):
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.environ.clear()
    os.environ.update(environment)
    os.dup2(requests.fileno(), 0)
    os.dup2(replies.fileno(), 1)
    for end in (requests, replies, *inherited):
        end.close()
    supervisor.subprocess = WarmChildren("fork")  # A worker that starts others is warm itself.
    sys.orig_argv = command
    # The hooks' functions need their globals, which last as long as this list.
    _ = [runpy.run_path(str(file)) for file in hooks]
    serve()
