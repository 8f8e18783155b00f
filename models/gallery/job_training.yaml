title: Did job training raise earnings? Entropy balancing of the controls
credit: LaLonde (1986) and Dehejia and Wahba (1999), from R's MatchIt package.
model: reweight
data: ../data/job_training.csv
formula: earnings_1978 ~ age + schooling + race + married + no_degree + earnings_1974 + earnings_1975
treatment: trained
labels:
  earnings_1974: {name: Earnings in 1974, unit: $}
  earnings_1975: {name: Earnings in 1975, unit: $}
  earnings_1978: {name: Earnings in 1978, unit: $}
  no_degree: No degree
