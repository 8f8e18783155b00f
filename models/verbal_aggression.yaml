title: A network of twelve questions on verbal aggression
credit: De Boeck and Wilson (2004), from R's lme4 package.
model: pairwise
data: data/verbal_aggression.csv
questions:
  How many would curse in all four situations?: {expect: s1curse + s2curse + s3curse + s4curse == 4}
  How many of those who would shout in the first would also scold?: {expect: s1scold == 'yes', where: s1shout == 'yes'}
