# Snakemake reads this on every run. One broken model must not hold up the others.
keep-going: true
rerun-incomplete: true
