title: The Big Five as a network of 25 six-point items
credit: Revelle's SAPA project, from R's psych package. The letters stand for the five traits.
model: pairwise
data: ../data/personality.csv
variables: [A1, A2, A3, A4, A5, C1, C2, C3, C4, C5, E1, E2, E3, E4, E5, N1, N2, N3, N4, N5, O1, O2, O3, O4, O5]
couplings: ordinal
