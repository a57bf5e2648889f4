# Tests the claim of Wang and Chen's patent: feature confidence makes a binary swarm converge faster, at no
# loss of accuracy. The patent gives no data or settings; these are ours, and the same for both swarms.
algorithm: [bpso, confidence_pso]
dataset: [pima, heart, ionosphere, sonar, iris, vehicle, wine, soybean]

folds: 5
repeats: 4
swarm_size: 30
iterations: 50

tables: [convergence, evaluations_to_target, comparison]
baseline: bpso
