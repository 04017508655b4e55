from .frozen import FrozenSensor as FrozenSensor
from .ledger import DOUBTING_CHANCE as DOUBTING_CHANCE
from .ledger import DriftState as DriftState
from .selections import Selection as Selection
from .selections import WholeField as WholeField
from .stored_samples import read_samples as read_samples
from .updating import Update as Update
from .verification import Verification as Verification
