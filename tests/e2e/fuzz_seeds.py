"""Writes each form that test_formats.py knows into a folder, as seeds for the fuzzers."""

import sys
from pathlib import Path

from test_formats import DIALECTS, ERRORS, LINE, PREFIXES

seeds = [text for text, _ in DIALECTS.values()] + list(ERRORS)
seeds += [f"{prefix}step 1\n{prefix}{LINE}" for prefix in PREFIXES]
seeds.append('{"log":"a","stream":"stderr","time":"2025-03-04T10:00:00Z"}')
for number, seed in enumerate(seeds):
    (Path(sys.argv[1]) / f"form-{number}").write_text(seed + "\n")
