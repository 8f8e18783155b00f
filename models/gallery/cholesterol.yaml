title: High cholesterol in the United States, from a national survey
credit: NHANES 2009–2010, US National Center for Health Statistics, from R's survey package.
model: logistic
data: ../data/cholesterol.csv
formula: high_cholesterol ~ age + sex
sampling_weights: weight
cluster: psu
strata: stratum
labels: {age: Age, sex: Sex}
questions:
  How common is it at each age?: {average: {}, by: age}
