title: Jaynes' die with a mean of 4.5
credit: The Brandeis dice problem (Jaynes 1963); the sample size is made up.
model: maxent
formula: face
support:
  face: {values: [1, 2, 3, 4, 5, 6]}
moments: {face: 4.5}
n: 1000
solver: iterative-scaling
questions:
  How often does it show a six?: {expect: face == 6}
