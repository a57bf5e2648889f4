# GA-SVM (Huang and Wang 2006) on PSO-SVM's budget: its population sizes and 300 generations, not the
# published 500 x 600, which ga_svm_full.yaml runs. Seed and folds are those of pso_svm.yaml, so that
# `fsopt report results/pso_svm results/ga_svm` joins the two.
algorithm: ga_svm
dataset:
  - {name: pima, swarm_size: 100}
  - {name: heart, swarm_size: 100}
  - {name: ionosphere, swarm_size: 200}
  - {name: sonar, swarm_size: 300}
  - {name: iris, swarm_size: 50}
  - {name: vehicle, swarm_size: 150}

protocol: [paper, holdout]
folds: 10
iterations: 300
patience: 100

tables: [hit_rates, feature_counts, unseen_rows]
published: ren2007
