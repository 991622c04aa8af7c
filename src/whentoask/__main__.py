import sys

from whentoask.pipeline.fork_server import run_forked

if (status := run_forked(sys.argv[1:])) is not None:
    sys.exit(status)

from whentoask.cli import main

main()
