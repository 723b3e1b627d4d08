from .result import Signature as Signature
from .selection import independence_test as independence_test
from .selection import mmpc as mmpc
from .selection import ses as ses
from .simulation import simulate as simulate
