"""Runs a command with TEST_POSTGRES_URL naming a PostgreSQL server of its own."""

import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from services import Postgres  # noqa: E402

with closing(Postgres()) as postgres:
    sys.exit(subprocess.call(sys.argv[1:], env=os.environ | {"TEST_POSTGRES_URL": postgres.url}))
