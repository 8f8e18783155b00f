title: How people travel between Sydney, Canberra and Melbourne
credit: Greene and Hensher (1997), from statsmodels.
model: choice
data: data/travel_mode.csv
formula: chosen ~ mode + cost + wait
group: traveller
labels: {mode: Mode, cost: {name: Cost, unit: $}, wait: {name: Waiting, unit: minutes}}
questions:
  What is a minute of waiting worth, in dollars?: {parameters: wait / cost}
  How do the shares move if flights cost 20% more?:
    contrast: {cost: [cost, 1.2 * cost]}
    where: mode == 'air'
    by: mode
