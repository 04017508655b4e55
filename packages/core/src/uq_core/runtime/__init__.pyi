from .checkpoint import Checkpoint as Checkpoint
from .disk_arrays import DiskArray as DiskArray
from .disk_arrays import Scratch as Scratch
from .disk_arrays import scratch as scratch
from .drafts import staged as staged
from .progress import Progress as Progress
from .team import OUT_OF_STEP as OUT_OF_STEP
from .team import Team as Team
