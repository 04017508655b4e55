from .prediction import parse_points as parse_points
from .preparation import Prepared as Prepared
from .preparation import prepare as prepare
from .settings import Plan as Plan
from .settings import make_plan as make_plan
