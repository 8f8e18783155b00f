title: Old Faithful's eruptions, polynomial of degree 2
credit: Azzalini and Bowman (1990), from R's datasets package.
model: maxent
data: ../data/faithful.csv
formula: poly(eruptions, 2)
support:
  eruptions: {interval: [1, 6]}
