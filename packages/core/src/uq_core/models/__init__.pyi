from .formulas import Formula as Formula
from .formulas import Recurrent as Recurrent
from .montecarlo import reduce_draws as reduce_draws
from .pod import PodBackend as PodBackend
from .pod import PodModel as PodModel
from .pod import PodOptions as PodOptions
