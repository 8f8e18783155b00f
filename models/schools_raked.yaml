title: California's schools in 2000, from 15 districts raked to the state
credit: California Department of Education, from R's survey package. The true mean is 664.7.
model: reweight
data: data/schools.csv
formula: score_2000 ~ level + score_1999
moments:
  level: {elementary: 4421, middle: 1018, high: 755}
  score_1999: 631.9
cluster: district
labels: {score_1999: Score in 1999, score_2000: Score in 2000, level: Level}
questions:
  What share of schools score 800 or more?: {expect: score_2000 >= 800}
