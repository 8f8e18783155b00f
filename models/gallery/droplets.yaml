title: Droplet sizes in a spray, from a measured mean and spread
credit: The moments and their errors are made up.
model: maxent
formula: diameter
support:
  diameter: {interval: [0, 60]}
moments: {diameter: 20, sd(diameter): 9}
errors: {diameter: 0.5, sd(diameter): 0.6}
labels:
  diameter: {name: Diameter, unit: µm}
questions:
  What share of droplets is above 35 µm?: {expect: diameter > 35}
