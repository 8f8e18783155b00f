title: Who switches to a safer well in Bangladesh
credit: Gelman and Hill (2007), from R's carData package.
model: logistic
data: data/wells.csv
formula: switch ~ arsenic + distance + education + association
labels:
  arsenic: {name: Arsenic, unit: 100 µg/L}
  distance: {name: Distance to a safe well, unit: m}
  education: {name: Education, unit: years}
  association: In an association
questions:
  How many more would switch if the safe well were half as far?: {contrast: {distance: [distance, distance / 2]}}
  How much likelier is a switch at 300 µg/L than at 100?: {contrast: {arsenic: [1, 3]}, scale: ratio}
  How many metres of walking offset 100 µg/L?: {parameters: -arsenic / distance}
