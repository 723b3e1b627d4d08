from .result import SubsetFit as SubsetFit
from .selection import all_subsets as all_subsets
from .selection import farms as farms
from .selection import stepwise as stepwise
