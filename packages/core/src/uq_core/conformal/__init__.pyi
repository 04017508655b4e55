from .band import PARTS as PARTS
from .band import guarantee_for as guarantee_for
from .band import joined as joined
from .level import Level as Level
