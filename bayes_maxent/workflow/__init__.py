"""The Snakemake pipeline. Load `SNAKEFILE` with `include:` or as a `module`."""

from pathlib import Path

SNAKEFILE = str(Path(__file__).with_name("Snakefile"))
