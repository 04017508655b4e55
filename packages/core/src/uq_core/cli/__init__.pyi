from .arguments import parse_options as parse_options
from .console import ConsoleProgress as ConsoleProgress
from .console import print_table as print_table
