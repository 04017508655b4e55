from .selections import Selection as Selection
from .selections import WholeField as WholeField
