title: How people travel between Sydney, Canberra and Melbourne
credit: Greene and Hensher (1997), from statsmodels.
model: choice
data: data/travel_mode.csv
formula: chosen ~ mode + cost + wait
group: traveller
