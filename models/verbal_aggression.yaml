title: A network of twelve questions on verbal aggression
credit: De Boeck and Wilson (2004), from R's lme4 package.
model: pairwise
data: data/verbal_aggression.csv
