# Every strategy, timed by the planner for the lowest bill. These are the defaults, so nothing is set.
