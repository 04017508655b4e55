from .report.maps import Map as Map
from .verdict import of_fields as of_fields
from .verdict import plain_promise as plain_promise
from .words import how_many as how_many
from .words import steps_in_words as steps_in_words
