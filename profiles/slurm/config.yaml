# Needs snakemake-executor-plugin-slurm, and a folder that every node can see.
executor: slurm
jobs: 50
latency-wait: 60
retries: 2  # each asks for three times the memory
# default-resources:
#   slurm_account: your-account
#   slurm_partition: your-partition
