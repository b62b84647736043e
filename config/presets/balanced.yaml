# Shrinks results and folds old steps whenever that lowers the cost. These are the defaults.
