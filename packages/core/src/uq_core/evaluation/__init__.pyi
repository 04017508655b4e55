from .report.maps import Map as Map
