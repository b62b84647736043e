"""What is kept between requests: a `session` in memory, its `journal`, the rows, and the stores."""
