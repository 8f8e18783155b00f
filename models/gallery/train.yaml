title: What travellers would pay to save time, and how much they differ
credit: Meijer and Rouwendal 2006, from R's Ecdat package. Prices are in guilders.
model: choice
data: ../data/train.csv
formula: took ~ price + hours + changes + discomfort + (price + hours | person)
alternatives: [A, B]
labels:
  price: {name: Price, unit: guilders}
  hours: {name: Travel time, unit: hours}
  changes: Changes of train
  discomfort: {name: Discomfort, unit: classes}
questions:
  What is an hour worth to a typical traveller, in guilders?: {parameters: hours / price}
  What is a change of train worth?: {parameters: changes / price}
  How do the shares move if A costs 10% more?:
    contrast: {price: [price, 1.1 * price]}
    where: alternative == 'A'
