title: Contraceptive use in 60 districts of Bangladesh
credit: Huq and Cleland 1990, from R's mlmRev package. Age is in years from the mean.
model: logistic
data: data/contraception.csv
formula: use ~ s(age) + urban + children + (1 + urban | district)
labels: {age: {name: Age, unit: years from the mean}, urban: Urban, children: Children, district: District}
questions:
  How much likelier is use in towns?: {contrast: {urban: [no, yes]}, scale: ratio}
  How large is that gap, by number of children?: {contrast: {urban: [no, yes]}, by: children}
