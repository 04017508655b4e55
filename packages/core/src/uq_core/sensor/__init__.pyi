from .frozen import FrozenSensor as FrozenSensor
from .promise.verification import Verification as Verification
from .selecting.selections import Selection as Selection
from .selecting.selections import WholeField as WholeField
from .storage.stored_samples import read_samples as read_samples
from .truths.ledger import DOUBTING_CHANCE as DOUBTING_CHANCE
from .truths.ledger import DriftState as DriftState
from .truths.updating import Update as Update
