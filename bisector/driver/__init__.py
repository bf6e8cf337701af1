"""One driver serves every strategy. It owns budgets, parallelism, retries and progress."""
