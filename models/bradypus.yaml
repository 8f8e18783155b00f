title: Where the brown-throated sloth lives
credit: Anderson and Handley (2001) and Phillips et al. (2006), from R's maxnet package.
model: presence
data: data/bradypus.csv
formula: presence ~ .
categorical: [ecoreg]
