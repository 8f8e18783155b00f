title: Old Faithful's eruptions, polynomial of degree 4
credit: Azzalini and Bowman (1990), from R's datasets package.
model: maxent
data: data/faithful.csv
formula: poly(eruptions, 4)
support:
  eruptions: {interval: [1, 6]}
