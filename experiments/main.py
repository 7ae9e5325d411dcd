"""`python -m experiments.main` is `hubjax evaluate`, run from a checkout."""

import sys

from hubjax import cli

if __name__ == "__main__":
    sys.exit(cli.main(["evaluate", *sys.argv[1:]], program="python -m experiments.main"))
