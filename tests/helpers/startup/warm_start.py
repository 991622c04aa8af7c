"""Make all imports once, and run each command of the tests in a fork of that process.

Imports are most of what a command on a tiny model costs. So a Python that is about to run one of
`COMMANDS` sends its arguments, environment and open files to a server, waits, and exits with the
status of the fork. If it is killed, so is the fork's process group.

A fork is no child of its command and gets none of its signals, so a test of those must start its
commands cold, as must a test of what is imported. Forks also share one seed of hashes, so of two
runs that must agree, one should be cold. `TEST_COLD=. pytest` starts them all cold.
"""

import atexit
import fcntl
import gc
import importlib
import json
import os
import re
import runpy
import selectors
import signal
import socket
import sys
import threading
from contextlib import contextmanager, suppress
from importlib.machinery import PathFinder
from pathlib import Path

import project_hooks

ADDRESS = "TEST_WARM_SERVER"  # the variable that holds the socket's path
COLD = "TEST_COLD"  # the variable with a pattern of command lines to start as usual; "." is all
COMMANDS = re.compile(
    r"(-m |\S*/bin/)(whentoask|snakemake)(?!\S*guard)"  # a guard must be the parent that it seems
    r"|-m ipykernel_launcher"
    r"|-c from multiprocessing\.(spawn|forkserver) "
    r"|\S*/benchmarks/run\.py"
)
# Besides the package's own modules, and what they import.
LIBRARIES = [
    *("peft.tuners.lora.bnb", "transformers.models.llama.modeling_llama", "openai"),
    *("sklearn.linear_model", "sklearn.feature_extraction.text", "matplotlib.backends.backend_svg"),
    *("ipykernel.kernelapp", "snakemake.cli", "snakemake_executor_plugin_slurm"),
]
MOST_FILES = 100  # that a command has open as it starts


@contextmanager
def serving(within=()):
    """Yield the address of a server, which imports nothing until a command needs it.

    Where the kernel cannot watch a process, as outside Linux, it is empty and all starts are cold.
    """
    import subprocess  # here, since every Python of the tests imports this module
    import tempfile

    try:
        os.close(os.pidfd_open(os.getpid()))
    except (AttributeError, OSError):
        yield ""
        return
    # Both are read on import. A job sets the first, and no command writes to a terminal.
    environment = os.environ | {"TRANSFORMERS_VERBOSITY": "error", "TERM": "dumb"}
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address := f"{folder}/socket")
        listener.listen(128)
        program = f"import {__name__}; {__name__}.main({listener.fileno()})"
        with subprocess.Popen(
            [*within, sys.executable, "-c", program],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            pass_fds=[listener.fileno()],
            process_group=0,  # so that it is left to end its forks if the tests are killed
        ):
            listener.close()  # so that no command waits for a server that has died
            yield address


def hand_over():
    """Run this process's command in a fork and exit, unless it is to start cold."""
    arguments = [word for word in sys.orig_argv[1:2] if word != "-B"] + sys.orig_argv[2:]
    line, cold = " ".join(arguments), os.environ.get(COLD)
    if not os.environ.get(ADDRESS) or not COMMANDS.match(line):
        return
    if cold and re.search(cold, line):
        return
    forks = os.environ.get("WHENTOASK_FORK_SERVER")
    if forks and Path(forks).exists() and re.search("-m whentoask make .*/runs/", line):
        return  # the run's own server takes this job, and no import is needed to ask it
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    files = [number for number in range(1024) if _is_inherited(number)]
    request = [arguments, sys.path, str(Path.cwd()), dict(os.environ), files]
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(os.environ[ADDRESS])
        socket.send_fds(server, [b"\0"], files)
        server.sendall(json.dumps(request).encode() + b"\n")
        status = server.recv(1)
    os._exit(status[0] if status else 1)


def _is_inherited(number):
    with suppress(OSError):
        return os.get_inheritable(number)
    return False


def _serve(listener):
    """Return only in a fork, with its command's connection. The server ends with its input."""
    events = selectors.PollSelector()
    events.register(sys.stdin, selectors.EVENT_READ)
    events.register(listener, selectors.EVENT_READ)
    while True:
        (key, _), *_ = events.select()
        if key.fileobj is sys.stdin:
            for process in {key.data[0] for key in events.get_map().values() if key.data}:
                os.killpg(process, signal.SIGKILL)
            os._exit(0)
        if key.fileobj is listener:
            _import_everything()
            connection, _ = listener.accept()
            _, files, _, _ = socket.recv_fds(connection, 1, MOST_FILES)
            with connection.makefile("rb") as stream:
                request = stream.readline()
            if not (process := os.fork()):
                for other in [connection, *(key.fileobj for key in events.get_map().values())]:
                    if other is not sys.stdin:
                        other.close()
                return request, files
            with suppress(OSError):  # the fork does so too, and may be further on
                os.setpgid(process, process)
            for number in files:
                os.close(number)
            ending = os.fdopen(os.pidfd_open(process), "rb", buffering=0)
            for source in (connection, ending):
                events.register(source, selectors.EVENT_READ, (process, connection, ending))
        else:
            process, connection, ending = key.data
            if key.fileobj is connection:  # its command was killed
                os.killpg(process, signal.SIGKILL)
            status = os.waitstatus_to_exitcode(os.waitpid(process, 0)[1])
            with suppress(OSError):
                connection.send(bytes([status if status >= 0 else 128 - status]))
            for source in (connection, ending):
                events.unregister(source)
                source.close()


def _import_everything():
    import pkgutil

    if "whentoask" in sys.modules:
        return
    modules = pkgutil.walk_packages(importlib.import_module("whentoask").__path__, "whentoask.")
    for name in [*(module.name for module in modules), *LIBRARIES]:
        if not name.endswith(("__main__", "report.preloaded")):  # whose imports have effects
            with suppress(Exception):  # a command that needs the module meets the error
                importlib.import_module(name)
    gc.freeze()


def _forget_the_package_if_another_is_on(path):
    wanted = PathFinder.find_spec("whentoask", path)
    if wanted and wanted.origin != sys.modules["whentoask"].__file__:
        for name in [name for name in sys.modules if name.partition(".")[0] == "whentoask"]:
            del sys.modules[name]


def _become(arguments, path, folder, environment, numbers, files):
    """Take the command's place, and run it as the interpreter would."""
    os.setpgid(0, 0)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    aside = [fcntl.fcntl(file, fcntl.F_DUPFD, max(*numbers, *files) + 1) for file in files]
    for file in files:
        os.close(file)
    for file, number in zip(aside, numbers, strict=True):
        os.dup2(file, number)
        os.close(file)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    _forget_the_package_if_another_is_on(path)
    project_hooks.install()
    main = vars(sys.modules["__main__"])
    if arguments[0] == "-m":
        sys.path[:], sys.argv[:] = [folder, *path], arguments[1:]
        if arguments[1].startswith("whentoask."):
            sys.modules.pop(arguments[1], None)  # or runpy would warn that it runs twice
        runpy._run_module_as_main(arguments[1])
    elif arguments[0] == "-c":
        sys.path[:], sys.argv[:] = ["", *path], ["-c", *arguments[2:]]
        exec(arguments[1], main)
    else:
        sys.path[:], sys.argv[:] = [str(Path(arguments[0]).parent), *path], arguments
        main["__file__"] = arguments[0]
        exec(compile(Path(arguments[0]).read_bytes(), arguments[0], "exec"), main)


def main(listener):
    """Serve. Each fork ends as the interpreter does, but without taking its modules apart."""
    request, files = _serve(socket.socket(fileno=listener))
    status = 0
    try:
        _become(*json.loads(request), files)
    except SystemExit as ending:
        status = ending.code or 0
        if not isinstance(status, int):
            print(status, file=sys.stderr)
            status = 1
    except BaseException:
        sys.excepthook(*sys.exc_info())
        status = 1
    threading._shutdown()
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    os._exit(status)
