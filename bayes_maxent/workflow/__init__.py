"""The Snakemake pipeline. Load `SNAKEFILE` as a `module`."""

from pathlib import Path

SNAKEFILE = str(Path(__file__).with_name("Snakefile"))
