"""What a learner's notebook does as a whole: checking answers, experiments, and the judge."""
