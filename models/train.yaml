title: What travellers would pay to save time, and how much they differ
credit: Meijer and Rouwendal 2006, from R's Ecdat package. Prices are in guilders.
model: choice
data: data/train.csv
formula: took ~ price + hours + changes + discomfort + (price + hours | person)
alternatives: [A, B]
