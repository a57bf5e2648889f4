# The Pareto front of score against size. The report draws it, and each job's record lists its subsets.
algorithm: [all_features, nsga2]
dataset: sonar
learner: knn
