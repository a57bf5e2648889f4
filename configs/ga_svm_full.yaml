# GA-SVM (Huang and Wang 2006) at its published size, beside the figures that Ren et al. (2007) quote for it.
algorithm: ga_svm
dataset: [pima, heart, ionosphere, sonar, iris, vehicle]

protocol: [paper, holdout]
folds: 10
swarm_size: 500
iterations: 600
patience: 100

tables: [hit_rates, feature_counts, unseen_rows]
published: ren2007
