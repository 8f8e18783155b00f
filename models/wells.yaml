title: Who switches to a safer well in Bangladesh
credit: Gelman and Hill (2007), from R's carData package.
model: logistic
data: data/wells.csv
formula: switch ~ arsenic + distance + education + association
