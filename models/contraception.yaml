title: Contraceptive use in 60 districts of Bangladesh
credit: Huq and Cleland 1990, from R's mlmRev package. Age is in years from the mean.
model: logistic
data: data/contraception.csv
formula: use ~ s(age) + urban + children + (1 + urban | district)
