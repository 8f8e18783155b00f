from bayes_maxent.workflow import SNAKEFILE


include: SNAKEFILE
