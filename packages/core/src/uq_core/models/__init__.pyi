from .montecarlo import reduce_draws as reduce_draws
