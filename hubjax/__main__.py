"""`python -m hubjax` is the `hubjax` command."""

import sys

from hubjax.cli import main

sys.exit(main())
