from bayes_maxent.workflow import SNAKEFILE
from bayes_maxent.workflow.project import Project


module bayes_maxent:
    snakefile:
        SNAKEFILE
    config:
        config


use rule * from bayes_maxent


# Snakemake ignores a module's handlers. This one puts a broken model's error in the index.
onerror:
    Project.from_config(config).index_after_failure()
