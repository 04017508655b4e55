from .adapter import MonteCarloDropout as MonteCarloDropout
