from .report.maps import aspect as aspect
from .report.maps import draw_field as draw_field
