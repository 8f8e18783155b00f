from bayes_maxent.cli import main

main()
