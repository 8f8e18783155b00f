title: Old Faithful's eruptions, polynomial of degree 6
credit: Azzalini and Bowman (1990), from R's datasets package.
model: maxent
data: data/faithful.csv
formula: poly(eruptions, 6)
support:
  eruptions: {interval: [1, 6]}
labels: {eruptions: {name: Duration, unit: minutes}}
questions:
  How often does an eruption last over three minutes?: {expect: eruptions > 3}
  How long do the longest tenth last, at least?: {quantile: 0.9}
